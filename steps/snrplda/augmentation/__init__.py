"""Additive noise, reverberation, channel effects and synthetic noise."""
