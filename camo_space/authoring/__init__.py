"""Building databases and training networks."""
