"""The stored format of databases and weights: manifests, tensors, cards and licences."""
