"""Files, frames and arrays as blocks of numbers: reading, kinds of column, encoding."""
