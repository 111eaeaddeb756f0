"""Generalised additive models: a linear model whose terms and penalties are chosen from the data."""
