# MLflow: the server that logger.args.tracking_uri names, or else mlflow.db in the run's folder.
name: mlflow
_target_: lightning.pytorch.loggers.MLFlowLogger
needs: mlflow
args: {experiment_name: expkit}
