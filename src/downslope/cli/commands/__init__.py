"""A module for each command. `cli.app` imports one only when it runs."""
