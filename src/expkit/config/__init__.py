"""The typed config and its checks. Never imports torch."""
