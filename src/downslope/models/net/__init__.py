"""The neural network: an ensemble of fully connected nets, trained by our own backpropagation.

`fitting` is the way in, and `arriving` for rows that keep coming. `recipe` sizes a net from its table,
`scaling` turns rows into its inputs, and `architecture` lays its weights out in one flat vector. `loop`
leads a `trainer` through its epochs. The arithmetic exists twice: as the array code of `passes`, for
a GPU and for all but large predictions, and as the compiled loops of `kernel`.
"""
