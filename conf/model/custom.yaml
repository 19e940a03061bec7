# Your own network: give model._target_, and its arguments under model.args.
_target_: ???
name: ${._target_}
kind: ${dataset.kind}
