"""Find camouflaged objects in photos, outline them and name them from any vocabulary."""

from camo_space.errors import CamoSpaceError

__version__ = "0.1.0"
__all__ = ["CamoSpaceError"]
