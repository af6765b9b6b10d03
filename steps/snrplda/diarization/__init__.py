"""Speaker diarization: segmentation, local speaker embeddings and clustering."""
