"""The one exception for whatever a user can get wrong."""


class CamoSpaceError(Exception):
    """Says what came, what was expected and what to do. Interfaces show it as plain text."""
