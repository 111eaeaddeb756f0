"""The forward pass, backpropagation and the update, as Numba loops that mirror `backends.arrays`.

`launch` is the way in, and `sweep` the one compiled function. Activations and rules are chosen by number as
it runs, and the loss by address, so one compilation serves every net. Importing its modules imports Numba.
"""
