"""The other ways to do the work. Each function runs in a fresh process, and returns a rate."""
