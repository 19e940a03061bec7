# A Google Cloud Storage bucket, read through a gcsfuse mount.
name: gcsfuse
_target_: expkit.storage.gcsfuse.open_gcsfuse
