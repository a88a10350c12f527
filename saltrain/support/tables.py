"""CSV files in which users' text stays text."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from saltrain.support.files import reading, write_text

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_START = r"^(?=[=+\-@\t\r])"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{str(name): table[name].replace(FORMULA_START, "'", regex=True) for name in text})
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))


def read_csv(path: Path, text: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """These columns as they were before `write_csv`. Names such as `007` and `NA` stay text."""
    with reading(path, f"a table with the columns {', '.join([*text, *numbers])}"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        columns = {name: table[name].replace(FORMULA_START.replace("^", "^'"), "", regex=True) for name in text}
        return pd.DataFrame(columns | {name: table[name].replace("", "nan").astype(float) for name in numbers})
