"""Judd's learned combination of low-level features, without its object detectors."""

import cv2
import numpy as np

from saltrain.baselines.common import checks
from saltrain.baselines.common.color import channel_mean
from saltrain.baselines.common.filters import REPLICATE, gaussian
from saltrain.baselines.common.maps import bin_probabilities, center_distance, look_up, min_max, over_max
from saltrain.baselines.common.resize import bicubic, bilinear, to_bytes
from saltrain.baselines.common.steerable import steerable_pyramid
from saltrain.baselines.common.stored import stored
from saltrain.baselines.itti_walther import conspicuity_maps
from saltrain.baselines.torralba import band_information

_SHAPE = (200, 200)
_POSITION_FEATURES = 2  # the last ones


def _band_energies(intensity: np.ndarray) -> list[np.ndarray]:
    residual, bands = steerable_pyramid(intensity, 3)
    energies = [gaussian(np.abs(band), 6, 2, REPLICATE) for band in (residual, *bands)]
    return [bicubic(energy / (energy.mean() + 1e-3), _SHAPE) for energy in energies]


def _value_information(channel: np.ndarray) -> np.ndarray:
    probabilities, indices = bin_probabilities(channel, 100)
    information = -np.log(probabilities)
    information[[0, -1]] = information.min()
    return look_up((information - information.min()) / information.max(), indices)


def _color_information(pixels: np.ndarray) -> np.ndarray:
    tenths = cv2.LUT(pixels, (np.arange(256) * 10 // 256).astype(np.uint16))
    indices = tenths[..., 0] * 100 + tenths[..., 1] * 10 + tenths[..., 2]
    counts = np.bincount(indices.ravel(), minlength=1000) + 1
    return look_up(-np.log(counts / counts.sum()), indices)


def features(image: np.ndarray) -> np.ndarray:
    """The 30 features on a 200x200 grid, shaped (rows, columns, features)."""
    pixels = to_bytes(bicubic(image, _SHAPE))
    intensity = channel_mean(pixels)
    colors = cv2.split(pixels / np.float32(255))
    rows = np.arange(_SHAPE[0], dtype=np.float32)[:, None] - (_SHAPE[0] - 1) / 2
    planes = [
        *_band_energies(intensity),
        *(bilinear(plane, _SHAPE) for plane in conspicuity_maps(image).values()),
        *colors,
        *map(_value_information, colors),
        # The original's medians have even sides, 2 to 16, for which there is no fast filter.
        *(_color_information(cv2.medianBlur(pixels, size)) for size in (1, 3, 5, 9, 17)),
        over_max(np.maximum(band_information(intensity), 0)),
        np.broadcast_to(np.exp(-(rows**2) / (2 * 24**2)), _SHAPE),  # in place of the detected horizon
        center_distance(_SHAPE),
    ]
    return np.moveaxis(np.stack(planes), 0, -1)


def judd(image: np.ndarray, *, center_prior: bool = True) -> np.ndarray:
    """A linear SVM on subband energy, Itti-Koch channels, colour, colour rarity and position.

    Judd, Ehinger, Durand & Torralba, "Learning to predict where humans look", ICCV 2009. The original's face,
    person and car detectors are absent, and its detected horizon is replaced by a band at mid-height. The
    weights are fitted on OSIE's training split.

    Args:
        center_prior: false drops the distance to the centre and the band at mid-height.
    """
    checks.flag(center_prior=center_prior)
    kept = slice(None if center_prior else -_POSITION_FEATURES)
    return min_max(features(image)[..., kept] @ stored("judd")["weights"][kept])
