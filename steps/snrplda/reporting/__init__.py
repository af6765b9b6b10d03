"""The results type, and its tables, plots and report."""
