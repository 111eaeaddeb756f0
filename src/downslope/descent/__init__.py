"""Walking downhill on a flat vector.

A descent asks one question: what are the loss and its slope here? An *objective* answers it. A *walk*
is a generator that yields the start and then one point an epoch, and returns why it stopped. `descend`
follows any walk, and keeps the record that becomes a `Run`.

There are three families of walk. textbook.py has `params -= rate * slope` and its cousins, with rates.py to
find a rate and diagnosis.py to say what went wrong. curved.py serves the linear models, which know their own
curvature. automatic/ serves `minimize`, which has to measure it.
"""
