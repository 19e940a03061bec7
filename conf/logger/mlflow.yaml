# MLflow; logger.args.tracking_uri names its server.
name: mlflow
_target_: lightning.pytorch.loggers.MLFlowLogger
needs: mlflow
args: {experiment_name: expkit}
