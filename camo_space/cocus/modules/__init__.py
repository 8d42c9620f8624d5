"""COCUS's trained parts as torch modules."""
