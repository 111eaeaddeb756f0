"""Gradient descent, momentum and Adam, at a rate that is given or found."""
