"""CSV files in which users' text stays text."""

from pathlib import Path

import pandas as pd

from saltrain.support.files import write_text

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA_START = r"^(?=[=+\-@\t\r])"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    text = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    safe = table.assign(**{str(name): table[name].replace(FORMULA_START, "'", regex=True) for name in text})
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))
