"""A researcher's own study: a folder of images, and fixations in CSV, TSV or xlsx files."""

import os
import re
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from saltrain.datasets.layout import ImageNames, images_in, labels, named_files
from saltrain.datasets.records import Catalog, Missing, Reader, Stimulus
from saltrain.datasets.spec import Coordinates, DataSpec
from saltrain.datasets.tracker import columns, geometry, trials
from saltrain.datasets.tracker.sheets import MOST_ROWS, TABLE_SUFFIXES, Sheet, joined, read_sheets, relabelled
from saltrain.gaze.arrays import Shape
from saltrain.gaze.fixations import Fixations
from saltrain.gaze.images import IMAGE_SUFFIXES
from saltrain.support.errors import InputError, listing
from saltrain.support.progress import log, track

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


def read(root: Path, spec: DataSpec) -> Catalog:
    if not spec.fixations:
        raise Missing("--data.fixations does not say where the table is")
    images = images_in(root)
    sheets = list(_sheets(named_files(spec.fixations, TABLE_SUFFIXES, "fixations"), spec, ImageNames(images)))
    x_names = [sheet.headers["x"] for sheet in sheets]
    coordinates = geometry.coordinates_of(spec, next(filter(columns.is_on_screen, x_names), None))
    timed = [name for sheet in sheets for role, name in sheet.headers.items() if role in ("time", "duration")]
    unit_is_stated = bool(spec.time_unit) or all(map(columns.stated_unit, timed))
    rows = trials.in_trials(_all_rows(sheets, spec, root, images))
    del sheets
    if "order" in rows and any(map(columns.repeats_fixations, x_names)):
        rows = trials.one_row_a_fixation(rows)

    named = set(rows["image"].unique())
    if unnamed := [id_ for id_ in images if id_ not in named]:
        log.info("Left out the images that the table does not name: %s.", listing(unnamed, 3))
    stimuli = {id_: Stimulus(id_, path) for id_, path in images.items() if id_ in named}
    _label(stimuli, rows, spec, root, images)
    sources = sorted(rows["source"].unique(), key=lambda source: (source != "eye", source))
    for source in sources:
        own = rows if len(sources) == 1 else rows[rows["source"] == source].reset_index(drop=True)
        _attach(stimuli, trials.prepared(own, spec, source, unit_is_stated), source, coordinates, spec)
    if not any(stimulus.points for stimulus in stimuli.values()):
        raise InputError("No row is left after --data.min_duration, --data.window and --data.drop_first.")
    splits = {stimulus.split for stimulus in stimuli.values()}
    return Catalog(
        list(stimuli.values()),
        tuple(sources),
        pixels_per_degree=geometry.pixels_per_degree((s.shape for s in stimuli.values()), spec),
        evaluation_split=next((split for split in ("test", "val") if split in splits), "all"),
    )


def _constant(label: str, count: int) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(np.zeros(count, np.int8), pd.Index([label], dtype=str))


def _sheets(paths: list[Path], spec: DataSpec, images: ImageNames) -> Iterator[Sheet]:
    """Every table, with the columns that its file's name stands in for, and its times in ms."""
    common, count = os.path.commonpath([path.absolute().parent for path in paths]), 0
    for path in track(paths, "Reading tables", len(paths), len(paths) > 1):
        name = path.absolute().relative_to(common).with_suffix("").as_posix()
        for sheet in read_sheets(path, spec, images):
            rows, observer = sheet.rows, f"{name} {sheet.label}".strip()
            if (count := count + len(rows)) > MOST_ROWS:
                raise InputError(f"The tables have more than the limit of {MOST_ROWS:,} rows together.")
            rows["file"] = _constant(observer, len(rows))
            if "image" not in rows:
                image, observer = _image_of(path, observer, sheet, images)
                rows["image"] = _constant(image, len(rows))
            for role, label in (("observer", observer), ("source", "eye")):
                if role not in rows:
                    rows[role] = _constant(label, len(rows))
            for role in {"time", "duration"} & set(rows):
                rows[role] *= columns.MILLISECONDS[columns.stated_unit(sheet.headers[role]) or spec.time_unit or "ms"]
            sheet.label = f"{path} {sheet.label}".strip()
            yield sheet


def _image_of(path: Path, label: str, sheet: Sheet, images: ImageNames) -> tuple[str, str]:
    """The image of a table that has no column for it, and what is left of its `label` to name the observer."""
    if len(images.images) == 1:
        return next(iter(images.images)), label
    cells = re.split(r"[\t\n;,]|: ", sheet.preamble)
    found = {images.find(cell) for cell in cells if Path(cell.strip()).suffix.lower() in IMAGE_SUFFIXES} - {None}
    for id_, image in images.images.items() if not found else ():
        if image.stem in label and re.search(word := rf"(?<![^\W_]){re.escape(image.stem)}(?![^\W_])", label):
            found, label = found | {id_}, re.sub(word, "", label, count=1)
    if len(found) != 1:
        raise InputError(
            f"{path} has no column that names the image, and neither its name nor the lines above its header name "
            "exactly one. Give --data.columns.image, or name each file like <observer>_<image>.tsv."
        )
    return str(found.pop()), label


def _all_rows(sheets: list[Sheet], spec: DataSpec, root: Path, images: dict[str, Path]) -> pd.DataFrame:
    strangers = sorted(set().union(*(sheet.strangers for sheet in sheets)))
    if not any(len(sheet.rows) for sheet in sheets):
        if not strangers:
            raise InputError(f"{spec.fixations} has no rows below its header.")
        raise InputError(
            f"None of the table's images ({listing(strangers, 3)}) is in {root}, which has "
            f"{listing(list(images), 3)}. Check --data.root and --data.columns.image."
        )
    if (files := [name for name in strangers if Path(name).suffix.lower() in IMAGE_SUFFIXES]) and not spec.skip_unknown:
        raise InputError(
            f"The table names images that are not in {root}: {listing(files)}. "
            "Add them, or pass --data.skip_unknown true to leave their rows out."
        )
    if strangers:
        log.warning("Left out the rows of names that are no image in %s: %s.", root, listing(strangers))
    roles = list(dict.fromkeys(role for sheet in sheets for role in sheet.rows))
    for sheet in sheets:
        for role in set(roles) - set(sheet.rows):
            if role in ("time", "duration") and (spec.window or spec.min_duration or spec.resample):
                raise InputError(f"{sheet.label} has no {role} column, unlike the other tables. Add it.")
            sheet.rows[role] = np.nan if role in columns.NUMERIC else _constant("", len(sheet.rows))
    rows = joined([sheet.rows for sheet in sheets])
    rows["source"] = relabelled(rows["source"], [name.lower() for name in rows["source"].cat.categories])
    for role in ("observer", "source"):
        if rows[role].isna().any():
            raise InputError(
                f"{rows[role].isna().sum()} rows have no {role}. Fill the column in, or pass --data.columns.{role} ''."
            )
    return rows


def _label(
    stimuli: dict[str, Stimulus], rows: pd.DataFrame, spec: DataSpec, root: Path, images: dict[str, Path]
) -> None:
    """Give each image its groups and its split."""
    per_image: dict[str, dict[str, str]] = {}
    for role in {"group", "split"} & set(rows):
        pairs = rows[["image", role]].drop_duplicates().dropna().astype(str).query(f"{role} != ''")
        if role == "split":
            if others := sorted(set(pairs[role].str.lower()) - set(SPLITS)):
                raise InputError(f"The split column holds {listing(others)}. Expected train, val or test.")
            pairs = pairs.assign(split=pairs[role].str.lower().map(SPLITS)).drop_duplicates()
        if not (torn := pairs["image"][pairs["image"].duplicated()].tolist()):
            per_image[role] = dict(zip(pairs["image"], pairs[role], strict=True))
        elif role == "split" or role in (spec.columns or {}):
            raise InputError(f"An image has one {role}, but the table gives several to {listing(sorted(set(torn)))}.")
        else:
            log.info("The group column changes within an image, so it does not group the images.")
    for id_, stimulus in stimuli.items():
        groups, stimulus.picture = labels(id_, images[id_], root, spec.pattern)
        stimulus.groups = groups | ({"group": group} if (group := per_image.get("group", {}).get(id_)) else {})
        stimulus.split = per_image.get("split", {}).get(id_)
    if per_image.get("split") and (without := [id_ for id_, stimulus in stimuli.items() if not stimulus.split]):
        raise InputError(f"The split column is empty for {listing(without)}. Give each image train, val or test.")


def _attach(
    stimuli: dict[str, Stimulus], rows: pd.DataFrame, source: str, coordinates: Coordinates, spec: DataSpec
) -> None:
    points, order = rows[["x", "y"]].to_numpy(), rows["order"].to_numpy(np.int32)
    geometry.check_not_fractions(points, coordinates)
    observer = rows["observer"].cat.codes.to_numpy()
    duration = rows["duration"].to_numpy(np.float32) if "duration" in rows else None
    for id_, own in rows.groupby("image", observed=True).indices.items():
        stimulus = stimuli[str(id_)]
        x, y = geometry.to_pixels(points[own], stimulus.shape, coordinates, spec).T
        found = Fixations.from_points(
            x, y, stimulus.shape, observer[own], order[own], None if duration is None else duration[own]
        )
        stimulus.points = {**stimulus.points, source: partial(_already_read, found)}


def _already_read(fixations: Fixations, shape: Shape) -> Fixations:
    return fixations


READER = Reader(
    read,
    obtain="This is your own data. --data.fixations names its table: a row a fixation, with image, observer, x and y.",
    layout="  [<category>/]<name>.jpg   (or .png, .bmp, .tif, .webp)",
    options=tuple(option.name for option in fields(DataSpec) if option.name not in ("edition", "maps")),
)
