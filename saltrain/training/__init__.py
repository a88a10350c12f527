"""The LightningModule and DataModule, losses, logging, and `fit`."""
