"""From a picture's bytes to the uint8 batches that a model sees."""

import cv2

# The loader's workers are the parallelism, and OpenCV's thread pool does not survive their fork.
cv2.setNumThreads(0)
