"""One module for each command: `configure` declares its arguments, and `run` gives its exit code."""
