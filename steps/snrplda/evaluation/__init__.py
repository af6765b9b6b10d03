"""Detection metrics, their bootstrap confidence intervals, and their breakdown by group of trials."""
