"""The pretrained networks as torch modules."""
