"""The solvers, and the choice of one."""
