import numpy as np
import pytest

from saltrain.gaze.arrays import tally
from saltrain.metrics.kernels import log32


def test_the_logarithm_is_right_to_the_last_digits_of_float32():
    random = np.random.default_rng(0)
    values = np.exp(np.append(random.uniform(-80, 80, 2000), random.uniform(-0.5, 0.5, 2000))).astype(np.float32)
    assert [log32(value) for value in values] == pytest.approx(np.log(values.astype(float)), rel=3e-7)
    assert log32(np.float32(1)) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(5))
def test_long_runs_on_and_beside_the_edges_are_tallied_exactly(seed, dtype):
    random = np.random.default_rng(seed)
    edges = np.array([0, 0.25, 0.5], dtype)
    levels = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), np.array([-1, 0.1, 7], dtype)])
    values = random.choice(levels, 200).repeat(random.choice([1, 3, 128, 400], 200))
    counts = random.integers(5, size=len(values))
    slots = edges.searchsorted(values) + edges.searchsorted(values, "right")
    assert tally(values, edges.astype(float)).tolist() == np.bincount(slots, minlength=7).tolist()
    assert tally(values, edges.astype(float), counts).tolist() == np.bincount(slots, counts, 7).tolist()
