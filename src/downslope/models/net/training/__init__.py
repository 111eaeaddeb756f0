"""What surrounds the steps: the epochs, the rows that each reads, validation, and the run's report."""
