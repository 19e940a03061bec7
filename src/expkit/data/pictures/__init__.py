"""From a picture's bytes to the uint8 batches that a model sees."""
