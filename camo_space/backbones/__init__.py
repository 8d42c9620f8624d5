"""The pretrained networks, on NumPy arrays."""
