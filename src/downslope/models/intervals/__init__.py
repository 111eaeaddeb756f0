"""Prediction intervals, for any model and loss, from the residuals of some of the fitted rows."""
