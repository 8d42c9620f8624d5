"""The artifact format, and moving artifacts between folders and the Hugging Face Hub."""
