"""A file for each tab. Each has a `build` that adds its components and their listeners to the open page."""
