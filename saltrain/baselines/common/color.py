"""Colour spaces. The authors' programs disagree on what Lab is, and each model needs its own."""

from collections.abc import Callable

import cv2
import numpy as np

from saltrain.baselines.common.resize import to_bytes

_XYZ_D65 = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_XYZ_D50 = np.array([[0.436075, 0.385065, 0.143080], [0.222504, 0.716879, 0.060617], [0.013932, 0.097105, 0.714173]])
_LAB = np.array([[0, 116, 0, -16], [500, -500, 0, 0], [0, 200, -200, 0]], float)
_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
_KNEE = 216 / 24389  # below this, CIELAB's cube root gives way to its tangent


def _unchanged(values: np.ndarray) -> np.ndarray:
    return values


def _decode_srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((np.abs(values) + 0.055) / 1.055) ** 2.4)


def _decode_rec709(values: np.ndarray) -> np.ndarray:
    curve = ((np.abs(values) + 0.099) / 1.099) ** (1 / 0.45)
    return np.where(curve < 0.018, values / 4.5138, curve)


def _lab(image: np.ndarray, decode: Callable[[np.ndarray], np.ndarray], to_xyz: np.ndarray) -> np.ndarray:
    if image.dtype == np.uint8:
        linear = cv2.LUT(image, decode(np.arange(256, dtype=np.float32) / 255))
    else:
        linear = decode(image / np.float32(255))
    xyz = cv2.transform(linear, to_xyz / to_xyz.sum(axis=1, keepdims=True))
    # NumPy vectorises log and exp on more processors than it does cbrt.
    root = np.maximum(xyz, np.float32(_KNEE))
    xyz -= root
    np.log(root, out=root)
    root *= 1 / 3
    np.exp(root, out=root)
    return cv2.transform(cv2.scaleAdd(xyz, 841 / 108, root), _LAB)


def lab_d50(image: np.ndarray) -> np.ndarray:
    """CIELAB of sRGB values in 0-255, adapted to the D50 white."""
    return _lab(image, _decode_srgb, _XYZ_D50)


def lab_d50_bytes(image: np.ndarray) -> np.ndarray:
    """The 8-bit form of `lab_d50`: (2.55 L, a + 128, b + 128)."""
    return to_bytes(cv2.transform(lab_d50(image), np.c_[np.diag([2.55, 1, 1]), [0, 128, 128]]))


def lab_linear(image: np.ndarray) -> np.ndarray:
    """D65 CIELAB of values in 0-255, without gamma decoding."""
    return _lab(image, _unchanged, _XYZ_D65)


def lab_rec709(image: np.ndarray) -> np.ndarray:
    """D65 CIELAB of values in 0-255, decoded with the Rec. 709 curve."""
    return _lab(image, _decode_rec709, _XYZ_D65)


def ycbcr(image: np.ndarray) -> np.ndarray:
    """8-bit BT.601 YCbCr in the studio range."""
    return to_bytes(cv2.transform(image.astype(np.float32), np.c_[_YCBCR, [16, 128, 128]]))


def grey(image: np.ndarray) -> np.ndarray:
    """BT.601 luma in the image's own type and range."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def channel_mean(image: np.ndarray) -> np.ndarray:
    return cv2.transform(np.asarray(image, np.float32), np.full((1, 3), 1 / 3))


def principal_components(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred pixels projected on their principal axes, and the variances, largest first."""
    pixels = image.reshape(-1, 3).astype(np.float32)
    pixels -= np.array(cv2.mean(image)[:3], np.float32)
    variances, axes = np.linalg.eigh((pixels.T @ pixels).astype(float) / len(pixels))
    # An eigenvector's sign is arbitrary. Fixing it gives the same map with any LAPACK.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(3)])
    return cv2.transform(pixels.reshape(image.shape), axes.T[::-1].copy()), variances[::-1]
