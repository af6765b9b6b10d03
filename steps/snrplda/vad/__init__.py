"""Voice activity detection: energy, spectral and neural; crosstalk; tones."""
