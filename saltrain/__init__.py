"""Train and evaluate models of where people look in images."""

from typing import TYPE_CHECKING

from saltrain.support.errors import InputError
from saltrain.support.lazy import lazy_exports

if TYPE_CHECKING:
    from saltrain import callbacks, metrics
    from saltrain.datasets.loading import load_dataset
    from saltrain.evaluation.api import evaluate
    from saltrain.models.loading import load_model
    from saltrain.studies.runner import study
    from saltrain.training.api import fit

__all__ = ["InputError", "callbacks", "evaluate", "fit", "load_dataset", "load_model", "metrics", "study"]
__getattr__ = lazy_exports(
    __name__,
    {
        "callbacks": "saltrain.callbacks",
        "metrics": "saltrain.metrics",
        "evaluate": "saltrain.evaluation.api:evaluate",
        "fit": "saltrain.training.api:fit",
        "load_dataset": "saltrain.datasets.loading:load_dataset",
        "load_model": "saltrain.models.loading:load_model",
        "study": "saltrain.studies.runner:study",
    },
)


def __dir__() -> list[str]:
    return __all__
