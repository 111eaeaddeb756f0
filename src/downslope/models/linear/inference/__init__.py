"""Standard errors, intervals and p-values."""
