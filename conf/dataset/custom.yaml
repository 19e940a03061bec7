# Your own map-style Dataset: give task.dataset._target_, and its arguments beside that.
name: custom
kind: custom
indexer: expkit_launchers.own_indexer
path: .
