import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from saltrain import InputError
from saltrain.gaze.arrays import centred_dot, tally
from saltrain.gaze.density import blur_map, density
from saltrain.gaze.fixations import Fixations, PixelCounts
from saltrain.gaze.regions import Region
from saltrain.gaze.resize import placement, resize_and_pad, resize_to_image, stretch
from tests import literal
from tests.miniatures import random_points

shapes = st.tuples(st.integers(1, 130), st.integers(1, 130))
seeds = st.integers(0, 2**32)


def test_rounding_clamping_and_dropping():
    x = [0.5, 1.5, 2.49, -1.0, 10.4, -1.6, 11, np.nan, 3]
    points = Fixations.from_points(x, [0] * 8 + [np.inf], (5, 10), observer=list("abcdefghi"))
    assert points.x.tolist() == [1, 2, 2, 0, 9]
    assert points.observer.tolist() == list("abcde")
    assert (points.outside, points.missing) == (3, 1)


@given(shapes, st.floats(0.3, 40), st.integers(1, 400), seeds)
def test_density_is_scipys_filter(shape, sigma, count, seed):
    points = random_points(np.random.default_rng(seed), shape, count)
    expected = literal.density(points, shape, sigma)
    found = density(Fixations.from_points(*points.T, shape), sigma)
    np.testing.assert_allclose(found, expected / expected.sum(), rtol=2e-5)


@pytest.mark.parametrize("grid", [(600, 800), (480, 640), (96, 128), (48, 64), (48, 48)])
def test_one_fixation_has_the_same_place_and_spread_on_any_grid(grid):
    found = density(Fixations.from_points([500], [200], (600, 800)), 24, grid)
    for axis, (pixels, expected) in enumerate([(600, 200), (800, 500)]):
        centres = (np.arange(grid[axis]) + 0.5) * pixels / grid[axis] - 0.5
        profile = found.sum(axis=1 - axis)
        assert profile @ centres == pytest.approx(expected, abs=0.05)
        assert np.sqrt(profile @ (centres - expected) ** 2) == pytest.approx(24, abs=0.15)


@given(shapes, st.floats(0.3, 30), seeds)
def test_blur_averages_over_the_image_alone(shape, sigma, seed):
    values = np.random.default_rng(seed).random(shape)
    blurred, weight = (
        ndimage.gaussian_filter(v, sigma, mode="constant", truncate=3.5) for v in (values, np.ones(shape))
    )
    np.testing.assert_allclose(blur_map(values, sigma), blurred / weight, rtol=1e-9)


numbers = st.one_of(st.integers(-3, 3).map(float), st.floats(-(2.0**60), 2.0**60, width=32))


@given(arrays(np.float32, st.integers(1, 300), elements=numbers), st.lists(numbers, min_size=1, max_size=40), seeds)
def test_tally_counts_what_comparisons_count(values, edges, seed):
    edges = np.unique(edges)
    counts = np.random.default_rng(seed).integers(5, size=len(values))
    slots = (values[:, None] > edges).sum(axis=1) + (values[:, None] >= edges).sum(axis=1)
    for given_values in (values, torch.from_numpy(values)):
        assert tally(given_values, edges, counts).tolist() == np.bincount(slots, counts, 2 * len(edges) + 1).tolist()


def test_a_panoramas_density_takes_memory_for_its_pixels_and_not_its_width_squared():
    points = Fixations.from_points([3, 19_000], [5, 40], (50, 20_000))
    density(points, 3, (5, 5))  # compiles
    tracemalloc.start()
    values = density(points, 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * values.nbytes


def test_a_large_offset_costs_no_precision():
    values = np.random.default_rng(0).random(10_000) + 1e9
    assert centred_dot(values, values, values.mean(), values.mean()) == pytest.approx(values.var() * 10_000, rel=1e-9)


@given(shapes, seeds)
def test_a_region_keeps_exactly_its_pixels_and_points(shape, seed):
    random = np.random.default_rng(seed)
    mask, grid = random.random(shape) < random.random() ** 4, random.random(shape)
    area = Region.from_mask(mask).area()
    points = PixelCounts.of(*random_points(random, shape, 50).T, shape)
    np.testing.assert_array_equal(area.values(grid), grid[mask])
    np.testing.assert_array_equal(area.points(points).index, points.index[mask.ravel()[points.index]])


@given(shapes, shapes, st.floats(-1e6, 1e6, width=32))
def test_resizing_keeps_a_constant_map_constant(old, new, level):
    assert np.ptp(stretch(np.full(old, level, np.float32), new)) == 0


@pytest.mark.parametrize("shape", [(60, 80), (61, 80), (15, 20), (7, 9), (224, 300), (1200, 1600)])
def test_a_map_of_the_images_proportions_is_resized(shape):
    assert resize_to_image(np.ones(shape), (600, 800)).shape == (600, 800)


@pytest.mark.parametrize(
    ("shape", "cause"), [((800, 600), "transposed"), ((224, 224), "padding"), ((300, 800), "padding")]
)
def test_a_map_of_other_proportions_is_refused(shape, cause):
    with pytest.raises(InputError, match=cause):
        resize_to_image(np.ones(shape), (600, 800))


def test_padding_keeps_x_and_y_apart():
    image = np.zeros((200, 100, 3), np.uint8)
    image[150:160, 20:30] = 255
    top, left, height, width = placement((200, 100), (60, 80))
    framed = resize_and_pad(image, (60, 80))[..., 0]
    assert ndimage.center_of_mass(framed > 200) == pytest.approx(
        (top + 0.775 * height - 0.5, left + 0.25 * width - 0.5), abs=0.5
    )
    assert (framed[:, :left] == 128).all()
