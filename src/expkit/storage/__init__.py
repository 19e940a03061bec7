"""From a URL and a range to bytes. Never imports torch."""
