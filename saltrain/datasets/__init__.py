"""Datasets: one file each, all yielding the same records."""

from typing import TYPE_CHECKING

from saltrain.support.registry import Registry

if TYPE_CHECKING:
    from saltrain.datasets.records import Reader

DATASETS: "Registry[Reader]" = Registry(
    "dataset",
    {
        "scenes": ("saltrain.datasets.scenes:READER", "generated pictures and observers; needs no files"),
        "osie": ("saltrain.datasets.osie:READER", "700 images; eye, mouse_amt and mouse_lab; regions"),
        "toronto": ("saltrain.datasets.toronto:READER", "120 images; eye"),
    },
)
