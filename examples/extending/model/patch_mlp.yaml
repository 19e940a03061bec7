# One layer for each patch, and a head over all of them.
name: patch_mlp
_target_: patch_mlp.PatchMlp
args: {patch: 4, width: 16}
