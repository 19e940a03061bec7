# Your own pictures under dataset.path: class folders, list files or WebDataset shards.
name: image_folder
