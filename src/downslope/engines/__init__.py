"""Who adds up the blocks. A model says what to do with one block; an engine knows where the blocks are."""
