"""The work of `downslope fit`: the model's options, the fits, and the held-out scores."""
