"""`fit_curve`: the parameters of a curve through readings, with or without a start. Begin at `fitting.py`."""
