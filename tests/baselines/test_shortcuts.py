"""Each fast path against the slow, direct computation that it replaces."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import linalg, ndimage, signal

from saltrain.baselines import aws, bms, covsal, edn, random_networks, sdsr
from saltrain.baselines.common import color, filters, resize
from saltrain.baselines.common.bank import FilterBank
from saltrain.baselines.common.patches import patch_vectors
from saltrain.baselines.common.steerable import steerable_pyramid


def texture(height, width):
    noise = np.random.default_rng(0).random((height, width, 3))
    smooth = ndimage.gaussian_filter(noise, (3, 3, 0)) + 0.05 * noise
    return (255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


@settings(max_examples=30, deadline=None)
@given(st.integers(1, 27), st.integers(1, 4), st.integers(0, 70), st.integers(0, 200))
def test_filter_bank_is_a_correlation(size, depth, more_rows, more_columns):
    generator = np.random.default_rng(0)
    image = generator.normal(size=(size + more_rows, size + more_columns, depth))
    kernels = generator.normal(size=(3, size, size, depth))
    expected = np.dstack([signal.correlate(image, kernel, "valid") for kernel in kernels])
    np.testing.assert_allclose(FilterBank(kernels).valid(image), expected, atol=1e-4 * size)


@pytest.mark.parametrize("shape", [(23, 31), (150, 170), (30, 200)])
@pytest.mark.parametrize("kernel", ["bicubic", "bilinear"])
def test_resizing_matches_pillow_away_from_the_edges(kernel, shape):
    plane = np.random.default_rng(0).random((70, 90), np.float32)
    expected = np.asarray(Image.fromarray(plane).resize(shape[::-1], Image.Resampling[kernel.upper()]))
    np.testing.assert_allclose(getattr(resize, kernel)(plane, shape)[5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-4)


def test_lab_of_the_primaries():
    colors = np.array([[[255, 0, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]]], np.uint8)
    d50 = [[54.29, 80.81, 69.89], [29.57, 68.30, -112.03], [100, 0, 0], [0, 0, 0]]
    d65 = [[53.24, 80.09, 67.20], [32.30, 79.19, -107.86], [100, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(color.lab_d50(colors)[0], d50, atol=0.05)
    np.testing.assert_allclose(color.lab_linear(colors)[0], d65, atol=0.05)


def test_an_even_gaussian_moves_the_map_up_and_left():
    impulse = np.zeros((21, 21))
    impulse[10, 10] = 1
    assert ndimage.center_of_mass(filters.gaussian(impulse, 6, 2)) == pytest.approx((9.5, 9.5))


def test_steerable_bands_are_tuned_to_scale_and_orientation():
    stripes = np.tile(np.sin(np.arange(128, dtype=np.float32) * np.pi / 4), (128, 1))
    for plane, expected in ((stripes, 4), (stripes.T, 6)):
        assert np.argmax([band.std() for band in steerable_pyramid(plane, 2)[1]]) == expected


def test_bms_floods_every_threshold_as_labelling_would():
    channel = texture(60, 70)[..., 0]
    thresholds = np.arange(0, 255, 8)
    expected = np.zeros(channel.shape)
    for mask in [side for level in thresholds for side in (channel > level, channel <= level)]:
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        enclosed = mask & ~np.isin(labels, np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        widened = ndimage.binary_dilation(enclosed, np.ones((7, 7)))
        expected += widened / np.sqrt(max(widened.sum(), 1))
    np.testing.assert_allclose(bms._attention(channel, thresholds, 7), expected, atol=1e-5)


def test_covsal_moments_and_pruning_are_exact():
    features, block, count = covsal._features(texture(90, 90), seed=0), 64, 8
    windows = [
        features[max(block * row, 1) : block * (row + 1) + 1, max(block * column, 1) : block * (column + 1) + 1]
        for row, column in np.ndindex(count, count)
    ]
    covariances = [np.cov(window.reshape(-1, 7).T, bias=True) for window in windows]
    cells, expected = np.argwhere(np.ones((count, count))), []
    for cell, own in zip(cells, covariances, strict=True):
        distances = [
            np.linalg.norm(np.log(linalg.eigvalsh(own, other))) / (1 + block * np.linalg.norm(cell - place))
            for place, other in zip(cells, covariances, strict=True)
            if 0 < np.abs(cell - place).max() <= 3
        ]
        expected.append(np.mean(sorted(distances)[: len(distances) // 10]))
    np.testing.assert_allclose(covsal._block_saliency(features, block, 0.1, False).ravel(), expected, rtol=5e-3)


def test_sdsr_global_matches_explicit_features():
    image = texture(40, 40)
    features = patch_vectors(sdsr._descriptors(image, 16, 3, 0.42, 0.2), 7).reshape(256, -1).astype(float)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    expected = 1 / np.exp((features @ features.T - 1) / 0.2**2).sum(axis=1)
    expected = (expected - expected.min()) / np.ptp(expected)
    np.testing.assert_allclose(sdsr.sdsr_global(image, size=16, sigma=0.2).ravel(), expected, atol=1e-3)


def test_aws_folding_samples_the_full_response():
    generator = np.random.default_rng(0)
    spectrum = np.fft.fft2(generator.random((12, 18), np.float32))
    gains = generator.random((2, 12, 18), np.float32)
    expected = np.fft.ifft2(spectrum * gains)[:, ::3, ::3]
    np.testing.assert_allclose(np.fft.ifft2(aws._folded(spectrum, gains, 3)) / 9, expected, atol=1e-5)


def window_sums(planes, size):
    return ndimage.correlate(planes, np.ones((size, size, 1)), mode="constant")


def direct_normalisation(planes, size, stretch, threshold, centered):
    margins = [(size // 2, size // 2)] * 2 + [(0, 0)]
    windows = patch_vectors(np.pad(planes, margins), size).astype(float)
    means = windows.mean(axis=2, keepdims=True) * centered
    lengths = stretch * (1e-4 + np.linalg.norm(windows - means, axis=2, keepdims=True))
    return stretch * (planes - means) / np.where(lengths < threshold + 1e-4, 1, lengths)


@pytest.mark.parametrize(("start", "layers"), [network[1:] for network in edn.NETWORKS])
def test_edn_networks_match_direct_evaluation(start, layers):
    pixels = texture(43, 50).astype(np.float32)
    planes = direct_normalisation(pixels, *start)
    for (count, size, low, high), (window, order), normalising in layers:
        kernels = np.random.RandomState(42).uniform(size=(count, size * size * planes.shape[2]))
        kernels -= kernels.mean(axis=1, keepdims=True)
        kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
        patches = patch_vectors(np.pad(planes, [(size // 2, size // 2)] * 2 + [(0, 0)]), size)
        pooled = window_sums(np.clip(patches @ kernels.T, low, high) ** order, window)[::2, ::2] ** (1 / order)
        planes = direct_normalisation(pooled, *normalising)
    np.testing.assert_allclose(random_networks.respond(pixels, start, layers), planes, atol=1e-3 * np.abs(planes).max())
