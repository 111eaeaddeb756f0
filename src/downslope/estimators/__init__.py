"""The models as scikit-learn estimators. No other package imports scikit-learn."""
