"""From a table's own units to a net's: the inputs, the target, and the statistics that set their scales."""
