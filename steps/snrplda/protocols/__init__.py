"""The generators of trials."""
