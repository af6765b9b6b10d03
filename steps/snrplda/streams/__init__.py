"""The sources of vectors. Each stream type is one class, which a bundle stores and runs on new recordings."""
