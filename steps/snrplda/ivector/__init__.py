"""The UBM, Baum-Welch statistics, the total variability model, and their training."""
