# A class for each picture.
defaults:
  - /_task/image_classification@_here_
