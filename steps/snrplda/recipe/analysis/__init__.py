"""Results, figures, comparisons and sweeps of finished experiments."""
