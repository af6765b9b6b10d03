"""Filterbanks, MFCCs and pitch, and their normalization."""
