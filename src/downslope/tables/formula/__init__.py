"""A model's formula, as a stage of encoding: raw columns in, the design's numbers and codes out.

`parsing` reads the text as `terms`. `contrasts` chooses which categories lose their base in each term.
`learning` reads the rows once, for bases, means and `polynomials`, and writes one of `recipes` for each of
the design's columns. `encoding` holds those, saves them as data, and applies them to any later table.
"""
