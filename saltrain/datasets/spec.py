"""Which data to use: the `--data.*` options."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Split: TypeAlias = Literal["train", "val", "test", "all"]


@dataclass(frozen=True)
class DataSpec:
    """A dataset, its ground truth and the images to use.

    Args:
        name: One of `saltrain list datasets`.
        root: Its folder. By default $SALTRAIN_DATA/<name>, else in the user's cache folder.
        source: Whose points are the ground truth, such as eye or mouse_amt. By default the dataset's own.
        sigma: The density's blur in the image's pixels (24) or in degrees (1deg). By default the dataset's own.
        split: Which images. By default the dataset's split for evaluation.
        limit: Keep the first N images of the split.
        folds: Split the whole dataset into this many folds for cross-validation.
        fold: The fold, from 0, that is the test split.
        seed: Seeds the folds, the splits of a dataset without official ones, and generated data.
    """

    name: str = "scenes"
    root: str | None = None
    source: str | None = None
    sigma: float | str | None = None
    split: Split | None = None
    limit: int | None = None
    folds: int | None = None
    fold: int = 0
    seed: int = 0
