"""The jobs of an experiment, from its conf and its data."""
