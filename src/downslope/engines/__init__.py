"""Map-reduce over blocks of rows. A model says what to do with one block; an engine knows where they are.

`engine` has the protocols, and `dispatch` chooses by the type of X: `memory`, `disk`, `cluster` or `cuda`.
"""
