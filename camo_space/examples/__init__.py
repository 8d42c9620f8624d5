"""The photos that the page offers to try."""
