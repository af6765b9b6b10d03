"""From vectors to scores: projections, PLDA, curriculum training, adaptation and score normalization."""
