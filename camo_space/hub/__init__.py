"""Pulling from and pushing to the Hugging Face Hub. It knows nothing of the methods."""
