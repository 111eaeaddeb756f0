"""What takes the steps: a `Trainer` runs either array code, for a GPU, or the compiled `kernel`."""
