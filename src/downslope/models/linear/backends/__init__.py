"""The objective, and the ways to work out its value, slope and Hessian: arrays, Numba and CUDA."""
