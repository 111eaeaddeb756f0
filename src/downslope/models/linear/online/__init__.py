"""`partial_fit`: rows that keep arriving."""
