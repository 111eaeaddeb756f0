"""What compiled kernels share: the compiler and its cache, aligned buffers, SIMD and elementary functions."""
