"""The members' pass over many batches, as loops for Numba. It mirrors `passes`.

Activations, losses and rules are chosen by number as it runs, so that one compilation serves every net.
`calling` is the way in. Importing this package imports Numba.
"""
