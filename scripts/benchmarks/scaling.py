"""Times the default metrics on generated sets of up to SALICON's size: 640x480 images with 1,000 points each."""

import resource
import time
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

import saltrain
from saltrain.datasets.ground_truth import GroundTruth
from saltrain.datasets.loading import select
from saltrain.datasets.records import Catalog, Dataset, Stimulus
from saltrain.datasets.spec import DataSpec
from saltrain.gaze.density import density
from saltrain.gaze.fixations import Fixations

SHAPE = (480, 640)


def points(number: int, shape: tuple[int, int]) -> Fixations:
    random = np.random.default_rng(number)
    objects = random.normal((320, 240), (120, 90), (6, 2)).clip(40, (600, 440))
    x, y = random.normal(objects[random.integers(6, size=1000)], 25).T
    return Fixations.from_points(x, y, shape)


def generated(count: int) -> Dataset:
    blank = partial(np.zeros, (*SHAPE, 3), np.uint8)
    stimuli = [Stimulus(str(i), blank, {"mouse": partial(points, i)}, known_shape=SHAPE) for i in range(count)]
    data = select(Catalog(stimuli, ("mouse",), 19.0), DataSpec("generated"))
    _ = data.fixations
    return data


class Maps(Mapping[str, np.ndarray]):
    """Fifty maps, handed out in turn."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.maps = [density(points(i, SHAPE), 40) + np.float32(1e-8) for i in range(50)]

    def __getitem__(self, id_: str) -> np.ndarray:
        return self.maps[int(id_) % 50]

    def __iter__(self) -> Iterator[str]:
        return map(str, range(self.count))

    def __len__(self) -> int:
        return self.count


def main() -> None:
    saltrain.evaluate(Maps(20), generated(20))
    for count in (500, 5000):
        data, maps = generated(count), Maps(count)
        started = time.perf_counter()
        _ = GroundTruth(data).neighbours
        search = time.perf_counter() - started
        started = time.perf_counter()
        _ = saltrain.evaluate(maps, data).summary
        each = (time.perf_counter() - started) / count
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{count} images: neighbours {search:.2f} s; {each * 1e3:.2f} ms an image in all; peak {peak:.2f} GB")


if __name__ == "__main__":
    main()
