"""The report on a fitted model: the run's own page, with the pictures that need the model and its rows."""
