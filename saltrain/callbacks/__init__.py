"""Lightning callbacks over the evaluator, for any LightningModule.

Its `validation_step` returns {"prediction": maps, "id": ids}: a B x H x W tensor or a list of maps, and the
ids of their images in the dataset.
"""

from saltrain.callbacks.overlays import Overlays
from saltrain.callbacks.scores import AllMetrics, ContextualMetrics, SaliencyMetrics

__all__ = ["AllMetrics", "ContextualMetrics", "Overlays", "SaliencyMetrics"]
