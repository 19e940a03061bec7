"""From stored bytes to batches: index, order, decoding and loading."""
