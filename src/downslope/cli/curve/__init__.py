"""The parts of `downslope curve`: its formula, its rows and its result."""
