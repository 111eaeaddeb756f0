"""The neural network: an ensemble of multilayer perceptrons, trained by our own backpropagation.

Start at `fitting`, or at `partial_fit` for rows that keep coming. `recipe` chooses the hyperparameters,
`scaling` turns rows into inputs, and `architecture` lays the weights out in one flat vector. `training` runs
the epochs, and `backends` takes the steps. The arithmetic exists twice: as the array code of
`backends.backprop`, for a GPU and for small predictions, and as the compiled loops of `kernel`.

A *member* is one net of the ensemble. A *plain* net has a rule or rate named by the user, and none of the
default's extras. A *textbook* net is a plain one whose rate is given, so that it also has no early stopping.
"""
