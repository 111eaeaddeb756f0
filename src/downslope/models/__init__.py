"""Losses, the linear model and the net, as plain fitted objects with their own file format."""
