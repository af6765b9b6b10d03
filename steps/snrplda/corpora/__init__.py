"""Corpora as they come, turned into data directories and trial lists."""
