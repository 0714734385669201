"""Tables as pandas frames. pandas is imported only when one is asked for."""

from __future__ import annotations

import importlib.util
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame


def require_pandas() -> None:
    if importlib.util.find_spec("pandas") is None:
        raise ImportError("tables need pandas: pip install 'fabricsim[pandas]'")


def from_csv(table: bytes) -> DataFrame:
    require_pandas()
    import pandas

    frame = pandas.read_csv(io.BytesIO(table), keep_default_na=False, na_values=[""])
    # A time that happens to be a whole number of seconds is still a float.
    frame = frame.astype({name: float for name in frame.columns if name.endswith("_s")})
    # The quote only keeps spreadsheets from taking text for a formula.
    return frame.replace(r"^'(?=\s*[=+@-])", "", regex=True)


def from_records(records: list[dict[str, Any]], columns: Sequence[str] = ()) -> DataFrame:
    """Nested keys become dotted columns. Without any record, the frame has `columns`."""
    require_pandas()
    import pandas

    return pandas.json_normalize(records) if records else pandas.DataFrame(columns=list(columns))
