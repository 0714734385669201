"""Python's and NumPy's values, as the JSON that the simulator reads."""

import json
import os
from collections.abc import Iterable, Mapping

from ._errors import InputError


def to_json(value: object, place: str) -> str:
    """`place` names the value in an error."""
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}") from None


def _plain(value: object) -> object:
    # NumPy's numbers and arrays and pandas' columns all have this.
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return list(value)
    raise TypeError(f"got a {type(value).__name__}; write a number, a string, a list or a dict")
