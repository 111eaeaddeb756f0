"""Why a trace was given up. It is a file of its own, so that catching these does not import autograd."""


class CannotFollow(TypeError):
    """The message ends a sentence about the user's function, for `explain()`."""


class Converts(CannotFollow):
    """The function turns its traced parameters into a new array, which conversions.py can let through."""


class UnknownUfunc(CannotFollow):
    """autograd has no rule for a ufunc, though it may have one that is not loaded yet."""


class Unused(CannotFollow):
    """No chain of operations leads from the parameters to the loss."""
