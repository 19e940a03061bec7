"""One LightningModule for each task. None asks which strategy or storage it runs on."""
