"""Waveforms, filters, framing and speech level."""
