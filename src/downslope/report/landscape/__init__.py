"""The loss landscape: a run's path projected onto one or two directions, and the loss measured around it."""
