import h5py
import numpy as np
import pytest
import scipy.io
from matplotlib import colormaps
from PIL import Image

from saltrain import InputError
from saltrain.gaze import images
from saltrain.gaze.images import image_shape, read_image
from saltrain.gaze.map_files import read_map

RAMP = np.add.outer(np.arange(24) * 4, np.arange(32) * 5).astype(np.uint8)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("RGB", "bmp"), ("RGBA", "png"), ("LA", "png"), ("P", "gif"), ("CMYK", "tif")]
)
def test_every_mode_gives_the_same_rgb(tmp_path, mode, suffix):
    Image.fromarray(RAMP).convert(mode).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(path), np.stack([RAMP] * 3, axis=-1))


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(RAMP.astype(np.uint16) * 257).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(path)[..., 0], RAMP)


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_transparency_is_laid_on_white(tmp_path, mode):
    Image.new("RGBA", (4, 3), (10, 20, 30, 0)).convert(mode).save(path := tmp_path / "a.png")
    assert (read_image(path) == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_followed(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RAMP).convert("RGB").save(path := tmp_path / f"a.{suffix}", exif=exif, quality=98)
    assert image_shape(path) == (32, 24)
    np.testing.assert_allclose(read_image(path)[..., 0], np.rot90(RAMP, -1), atol=6)


def test_a_damaged_or_huge_image_is_named(tmp_path, monkeypatch):
    (path := tmp_path / "page.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"page\.jpg"):
        read_image(path)
    Image.fromarray(RAMP).save(path)
    monkeypatch.setattr(images, "MOST_PIXELS", 100)
    with pytest.raises(InputError, match="over the limit"):
        read_image(path)


def _matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["map"] = RAMP.T


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("8.png", lambda path: Image.fromarray(RAMP).save(path)),
        ("16.png", lambda path: Image.fromarray(RAMP.astype(np.uint16) * 257).save(path)),
        ("rgb.png", lambda path: Image.fromarray(RAMP).convert("RGB").save(path)),
        ("rgba.png", lambda path: Image.fromarray(RAMP).convert("RGBA").save(path)),
        ("palette.png", lambda path: Image.fromarray(RAMP).convert("P").save(path)),
        ("rgb.JPG", lambda path: Image.fromarray(RAMP).convert("RGB").save(path, quality=98)),
        ("a.npy", lambda path: np.save(path, RAMP / 255)),
        ("batch.npy", lambda path: np.save(path, RAMP[None, None] / 255)),
        ("a.mat", lambda path: scipy.io.savemat(path, {"map": RAMP / 255, "seconds": 3.0})),
        ("v73.mat", _matlab_73),
    ],
)
def test_every_format_gives_the_same_map(tmp_path, name, write):
    write(tmp_path / name)
    found = read_map(tmp_path / name)
    np.testing.assert_allclose(found / found.max(), RAMP / RAMP.max(), atol=0.02 if "JPG" in name else 1e-6)


def test_a_heatmap_is_refused(tmp_path):
    Image.fromarray(colormaps["jet"](RAMP, bytes=True)).save(path := tmp_path / "a.png")
    with pytest.raises(InputError, match="heatmap"):
        read_map(path)


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="Cannot read"):
        read_map(path)
