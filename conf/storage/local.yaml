# A folder on this host, or any fsspec URL given as dataset.path.
name: local
