"""A reader for each file format. All but svmlight's give a `Grid` of cells."""
