"""Reverse-mode automatic differentiation: by JAX or torch for their arrays, and else by autograd."""
