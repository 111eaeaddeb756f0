"""The scikit-learn face of the models, and the only place that imports scikit-learn."""
