"""One CSV, TSV or xlsx file as a frame whose columns are named for their roles."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd

from saltrain.datasets.layout import ImageNames
from saltrain.datasets.spec import DataSpec
from saltrain.datasets.tracker.columns import NUMERIC, find_columns
from saltrain.gaze.images import IMAGE_SUFFIXES
from saltrain.support.errors import InputError
from saltrain.support.files import reading

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xls", ".xlsx"})
MOST_ROWS = 50_000_000
MOST_BYTES = 8 * 10**9
HEADER_LINES, SAMPLE_LINES, CHUNK_ROWS = 100, 2000, 500_000
SEPARATORS = ("\t", ";", ",", "|", " ")
MISSING = ("", ".", "-", "na", "n/a", "nan", "null", "none", "#n/a", "#div/0!", "#value!", "#num!", "#ref!")
OLD_EXCEL = bytes.fromhex("d0cf11e0")


@dataclass
class Sheet:
    """`rows` has each image as its id, or missing where `strangers` lists the name that matched none."""

    label: str
    rows: pd.DataFrame
    headers: dict[str, str]
    preamble: str
    strangers: set[str]


class NoHeader(InputError):
    pass


def read_sheets(path: Path, spec: DataSpec, images: ImageNames) -> list[Sheet]:
    """A text file's table, or those of a workbook. What it is shows in its content, as trackers call text .xls."""
    with reading(path, "a table"):
        try:
            if path.stat().st_size > MOST_BYTES:
                raise InputError(f"it is over the limit of {MOST_BYTES // 10**9} GB")
            with path.open("rb") as file:
                start = file.read(4)
            if start == OLD_EXCEL:
                raise InputError("it is a workbook in Excel's old format. Save it as .xlsx or .csv")
            if start.startswith(b"PK") and zipfile.is_zipfile(path):
                return _workbook(path, spec, images)
            if (match := charset_normalizer.from_path(path).best()) is None:
                raise InputError("it is neither text nor an .xlsx workbook")
            encoding, match = match.encoding, None  # the match holds the whole file
            with path.open(encoding=encoding) as text:
                return [_table("", text, spec, images)]
        except InputError as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}.") from None


def _workbook(path: Path, spec: DataSpec, images: ImageNames) -> list[Sheet]:
    pages = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    if spec.sheet is not None and spec.sheet not in pages:
        raise InputError(f"it has no sheet '{spec.sheet}', only {', '.join(pages)}")
    sheets, failure = [], NoHeader("it is empty")
    for name, page in pages.items():
        try:
            if spec.sheet in (None, name):
                text = io.StringIO(page.to_csv(sep="\t", header=False, index=False, lineterminator="\n"))
                sheets.append(_table(name, text, spec, images))
        except NoHeader as error:
            failure = error
    if not sheets:
        raise failure
    observers = [
        name for sheet in sheets if "observer" in sheet.rows for name in sheet.rows["observer"].unique() if name
    ]
    if len(set(observers)) < len(observers):
        raise InputError("several of its sheets have fixations of the same observers. Choose one with --data.sheet")
    return sheets


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(lines: list[str], spec: DataSpec) -> tuple[int, str, dict[str, int]]:
    """The header's line, the separator, and the columns. Titles and export details may stand above it."""
    # Words of a title could pass for a header split at spaces, so those are the last resort.
    for separators in (SEPARATORS[:-1], SEPARATORS[-1:]):
        for number, line in enumerate(lines[:HEADER_LINES]):
            for separator in separators:
                cells = _cells(line, separator)
                if len(cells) > 1 and (columns := find_columns(cells, spec.columns or {})):
                    return number, separator, columns
    widest = max(lines[:HEADER_LINES], key=lambda line: sum(map(line.count, SEPARATORS[:-1])), default="").strip()
    if not any(line.strip() for line in lines):
        raise NoHeader("it is empty")
    raise NoHeader(
        f"no row names an x and a y column (is the header '{widest[:200]}'?). "
        "Name them with --data.columns.x NAME --data.columns.y NAME"
    )


def _decimal_mark(rows: list[list[str]], columns: dict[str, int]) -> str:
    cells = {role: [row[i] for row in rows if i < len(row)] for role, i in columns.items() if role in NUMERIC}
    commas = [(role, cell) for role, column in cells.items() for cell in column if re.fullmatch(r"-?[\d.]*,\d+", cell)]
    # A coordinate has at most four digits, so 394,500 is a decimal.
    grouped = {"x": r"-?[1-9],\d{3}", "y": r"-?[1-9],\d{3}"}
    if any(not re.fullmatch(grouped.get(role, r"-?[1-9]\d{0,2},\d{3}"), cell) for role, cell in commas):
        return ","
    if commas and not any(re.search(r"\.\d", cell) for column in cells.values() for cell in column):
        raise InputError(f"'{commas[0][1]}' could have a decimal comma or a thousands mark. Say with --data.decimal")
    return "."


def _table(label: str, text: TextIO, spec: DataSpec, images: ImageNames) -> Sheet:
    lines = list(islice(text, SAMPLE_LINES))
    number, separator, columns = _header(lines, spec)
    header, *sample = (_cells(line, separator) for line in lines[number:])
    for offset, row in enumerate(sample, start=number + 2):
        if any(row[len(header) :]):
            raise InputError(
                f"line {offset} has more cells than the header. Put quotes round cells that hold a '{separator}', "
                "or save the file with another separator"
            )
    if "image" not in columns and "image" not in (spec.columns or {}):
        columns |= _column_of_file_names(header, sample)
    decimal = spec.decimal or _decimal_mark(sample, columns)
    sheet = Sheet(
        label, pd.DataFrame(), {role: header[i] for role, i in columns.items()}, "".join(lines[:number]), set()
    )

    text.seek(0)
    for _ in range(number):
        text.readline()
    missing: Any = {i: list(MISSING) for role, i in columns.items() if role in NUMERIC}
    chunks = pd.read_csv(
        text,
        sep=separator,
        header=0,
        names=range(len(header)),
        usecols=sorted(set(columns.values())),
        index_col=False,
        dtype={i: "category" for role, i in columns.items() if role not in NUMERIC},
        na_values=missing,
        keep_default_na=False,
        decimal=decimal,
        skipinitialspace=True,
        skip_blank_lines=False,  # so that a row's position gives its line
        low_memory=False,
        chunksize=CHUNK_ROWS,
    )
    sheet.rows = joined(list(_cleaned(chunks, columns, sheet, images, decimal, number + 2)))
    return sheet


def _column_of_file_names(header: list[str], sample: list[list[str]]) -> dict[str, int]:
    found = sorted({i for row in sample for i, cell in enumerate(row) if Path(cell).suffix.lower() in IMAGE_SUFFIXES})
    if len(found) > 1:
        names = ", ".join(header[i] for i in found)
        raise InputError(f"the columns {names} all name image files. Choose one with --data.columns.image")
    return {"image": found[0]} if found else {}


def relabelled(column: pd.Series, labels: list[str | None]) -> pd.Categorical:
    """A categorical column with `labels` in place of its categories. They may repeat, and None is missing."""
    codes, distinct = pd.factorize(pd.Series(labels, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[column.cat.codes], distinct.astype(str))


def _cleaned(
    chunks: Iterator[pd.DataFrame],
    columns: dict[str, int],
    sheet: Sheet,
    images: ImageNames,
    decimal: str,
    first_line: int,
) -> Iterator[pd.DataFrame]:
    for chunk in chunks:
        if len(chunk) and chunk.index[-1] >= MOST_ROWS:
            raise InputError(f"it has more than the limit of {MOST_ROWS:,} rows")
        rows = pd.DataFrame(index=chunk.index + first_line)
        for role, i in columns.items():
            if role in NUMERIC:
                rows[role] = chunk[i].to_numpy()
                continue
            names = [str(name).strip() for name in chunk[i].cat.categories]
            labels = [(images.find(name) if role == "image" else name) if name else None for name in names]
            if role == "image":
                sheet.strangers |= {name for name, id_ in zip(names, labels, strict=True) if name and not id_}
            rows[role] = relabelled(chunk[i], labels)
        # Rows of units, totals and bare separators name no image.
        rows = rows.dropna(subset="image") if "image" in rows else rows.dropna(how="all")
        yield rows.assign(**{r: _numbers(rows[r], sheet.headers[r], decimal) for r in NUMERIC if r in rows})


def _numbers(column: pd.Series, name: str, decimal: str) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column.astype(float)
    text = column.fillna("").astype(str).str.normalize("NFKC").str.strip().str.replace("\N{MINUS SIGN}", "-")
    mark = "," if decimal == "." else "."
    grouped = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}([{mark} ]\d{{3}})+([{decimal}]\d+)?")
    plain = text.mask(grouped, text.str.replace(rf"[{mark} ]", "", regex=True))
    values = pd.to_numeric(plain.mask(plain.str.contains(mark, regex=False), "").str.replace(",", "."), errors="coerce")
    if len(wrong := text[values.isna() & ~text.str.lower().isin(MISSING)]):
        raise InputError(
            f"line {wrong.index[0]}, column '{name}': '{wrong.iloc[0]}' is not a number with the decimal mark "
            f"'{decimal}'. Correct or empty the cell, or set --data.decimal"
        )
    return values.astype(float)


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """One frame of them all, its text columns still categorical."""
    columns = {}
    for role in frames[0]:
        parts = [frame[role] for frame in frames]
        columns[role] = np.concatenate(parts) if role in NUMERIC else pd.api.types.union_categoricals(parts)
    return pd.DataFrame(columns, copy=False)
