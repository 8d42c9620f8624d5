"""Times every feature through the library, the command and the page."""
