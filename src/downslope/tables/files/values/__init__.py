"""Type inference and parsing: what each column of text holds, and how it is written."""
