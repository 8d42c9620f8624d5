"""Training the segmenter, the prompts and the click vote. Each gives a manifest and tensors, and writes no artifact."""
