"""The design matrix: its layout, its columns' statistics, and the parametrisation that is descended."""
