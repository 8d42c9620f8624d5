"""RAG-SEG: DINOv2 patches retrieved from a database prompt SAM 2. No network is trained."""
