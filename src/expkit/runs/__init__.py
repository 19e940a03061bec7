"""The run folder and its records. Never imports torch."""
