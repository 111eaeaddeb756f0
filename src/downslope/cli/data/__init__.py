"""From a file to checked rows, with a role for each column: target, weight, exposure or feature."""
