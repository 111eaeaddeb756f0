"""Rows that can be predicted without error, which leave the loss no bottom."""
