"""Small generated datasets and a small network."""

from functools import partial

import numpy as np

from saltrain.datasets.loading import select
from saltrain.datasets.records import Catalog, Stimulus
from saltrain.datasets.spec import DataSpec
from saltrain.gaze.fixations import Fixations
from saltrain.gaze.regions import Region

TINY = {
    "data": {"limit": 16},
    "model": {"backbone": "test_resnet", "pretrained": False, "input_size": [96, 128], "levels": [1, 2, 3], "width": 8},
    "trainer": {"max_epochs": 2},
    "val": {"metrics": ["cc", "kl", "sauc"], "overlays": 1},
}
TINY_OPTIONS = (
    "--model.backbone test_resnet --model.pretrained false --model.input_size 96 128 --model.levels 1 2 3 "
    "--model.width 8 --val.overlays 0"
)


def tiny(**changes):
    return {
        key: TINY.get(key, {}) | value if isinstance(value, dict) else value for key, value in (TINY | changes).items()
    }


def noise_image(shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)


def dataset(points, shapes=(30, 40), sigma=2.0, regions=None, ids=None):
    """`points` holds each image's (x, y) or (x, y, observer) rows, and `regions` its (mask, attributes) pairs."""
    stimuli = []
    for i, rows in enumerate(points):
        shape = shapes[i] if isinstance(shapes, list) else shapes
        x, y, *observer = np.array(rows).T if len(rows) else ([], [])
        fixations = Fixations.from_points(x, y, shape, *observer)
        objects = [Region.from_mask(*pair) for pair in regions[i]] if regions else None
        stimuli.append(
            Stimulus(
                ids[i] if ids else str(i),
                partial(noise_image, shape, i),
                {"eye": lambda _, fixations=fixations: fixations},
                None if objects is None else lambda _, objects=objects: objects,
                known_shape=shape,
            )
        )
    attributes = tuple(sorted({a for image in regions for _, names in image for a in names})) if regions else None
    return select(Catalog(stimuli, sigma=sigma, attributes=attributes), DataSpec("miniature"))


def random_points(random, shape, count):
    """Clustered, so that pixels repeat."""
    centre = random.uniform(0.2, 0.8, 2) * shape[::-1]
    return np.clip(random.normal(centre, min(shape) / 6, (count, 2)).round(), 0, np.array(shape[::-1]) - 1).astype(int)


def values(result, metric):
    return result.scores.query("metric == @metric")["value"].to_numpy()
