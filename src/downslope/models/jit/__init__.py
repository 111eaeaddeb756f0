"""What compiled kernels share: Numba and its cache, when to compile, buffers, SIMD, `exp` and `log1p`."""
