"""The checks of `expkit doctor`. Each returns what it saw, or raises with the remedy."""
