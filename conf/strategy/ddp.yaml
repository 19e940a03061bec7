# A whole copy of the model on each device.
name: ddp
