"""Walking downhill on a flat vector.

A descent asks one question: what are the loss and its slope here? An *objective* answers it. A *walk*
is a generator that yields the start and then one point an epoch, and returns why it stopped. `descend`
follows any walk, and keeps the record that becomes a `Run`.

There are three families of walk. first_order/ has `params -= rate * slope`, momentum and Adam.
preconditioned.py serves the linear models, which know their own Hessian. blackbox/ serves `minimize`, which
has to estimate it.
"""
