"""Tables and corpora to tokens. Nothing here imports torch."""
