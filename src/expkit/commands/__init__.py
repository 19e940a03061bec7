"""A module for each command: `configure` declares its arguments, `run` gives its exit code."""
