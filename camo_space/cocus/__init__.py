"""COCUS: CLIP's embeddings guide an adapted SAM, and the mask then guides CLIP's naming."""
