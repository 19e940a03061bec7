# A Google Cloud Storage bucket, read over HTTP.
name: gcs
_target_: expkit.storage.gcs.open_gcs
