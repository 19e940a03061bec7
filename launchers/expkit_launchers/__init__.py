"""Back ends of the launcher plugins. Never imports torch in the launching process."""
