"""Plotly charts from plain arrays, whose values may change from frame to frame."""
