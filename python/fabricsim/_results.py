"""What the commands return."""

from __future__ import annotations

import html
import json
import pathlib
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from . import _frames
from ._call import Path
from ._figure import Figure

if TYPE_CHECKING:
    from pandas import DataFrame

    from ._native import Reply

_PATH_COLUMNS = {
    "segments": ["kind", "name", "start_s", "end_s", "rank"],
    "culprits": ["kind", "name", "cost_s", "description"],
}


class Record(dict[str, Any]):
    """An object of a command's JSON. It is a dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r}, only {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Result:
    """A command's answer. The keys of its JSON are attributes, and `str` gives its text."""

    warnings: list[str]

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        data: dict[str, Any] = json.loads(self._reply["json"])
        return data

    @cached_property
    def _record(self) -> Record:
        record: Record = json.loads(self._reply["json"], object_hook=Record)
        return record

    def __getattr__(self, name: str) -> Any:
        # Pickle and notebooks look for private methods, also before there is a reply.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._record, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._record]

    def __str__(self) -> str:
        return self._reply["text"]

    __repr__ = __str__

    def _repr_html_(self) -> str:
        figures = (Figure(*figure)._repr_html_() for figure in self._reply["figures"])
        return f"<pre>{html.escape(str(self))}</pre>{''.join(figures)}"


class Study(Result):
    """A result that has a page with figures."""

    def _with(self, file: str) -> Reply:
        """A reply that has this file."""
        return self._reply

    @property
    def figures(self) -> list[Figure]:
        """The figures of the page, in its order."""
        return [Figure(*figure) for figure in self._with("report.html")["figures"]]

    def to_html(self, path: Path | None = None) -> str:
        """The page that `--html` writes. With a `path` it is written there too."""
        page = self._with("report.html")["files"]["report.html"]
        if path is not None:
            pathlib.Path(path).write_bytes(page)
        return page.decode()


class _Listing(Result):
    _LIST: ClassVar[str]

    def to_pandas(self) -> DataFrame:
        """The result's main list, as a frame."""
        return _frames.from_records(self.to_dict()[self._LIST])


class Estimate(Result):
    """The closed forms. A training job also has `training`."""

    time_s: float
    algbw_bytes_per_s: float
    busbw_bytes_per_s: float


class Bench(_Listing):
    """The table of nccl-tests, with a row for each size."""

    _LIST = "rows"
    rows: list[Record]


class Explanation(Study):
    """The critical path with its culprits, and the time of the formula and of each cause."""

    time_s: float
    parts: list[Record]
    critical_path: Record

    def to_pandas(self, table: Literal["parts", "segments", "culprits"] = "parts") -> DataFrame:
        """The causes, the segments of the critical path, or its culprits."""
        if table == "parts":
            columns = ["cause", "time_s", "ci95_s"]
            return _frames.from_records(self.to_dict()["parts"])[columns]
        if table not in _PATH_COLUMNS:
            raise ValueError(f"there is no table {table!r}, only parts, segments and culprits")
        return _frames.from_records(self.critical_path[table], _PATH_COLUMNS[table])


class Comparison(Study):
    """`ratio` is B's time over A's, and `significant` says whether it differs beyond noise."""

    ratio: float
    ratio_ci95: list[float]
    significant: bool
    a: Record
    b: Record


class Sweep(Study):
    """All points of a grid."""

    points: int
    failed: int
    best: Record | None

    def to_pandas(self) -> DataFrame:
        """A row for each point, with its keys in base units, its `status` and all its results."""
        return _frames.from_csv(self._reply["files"]["results.csv"])


class Design(Study, _Listing):
    """The fabrics that were tried, and the one to buy."""

    _LIST = "candidates"
    choice: Record
    candidates: list[Record]


class Layouts(Study, _Listing):
    """The fastest parallel layouts. If none fits, `choice` is `None` and `reason` says why."""

    _LIST = "candidates"
    choice: Record | None
    candidates: list[Record]
    reason: str | None


class Formulas(Study, _Listing):
    """Where the closed forms hold, and where they break."""

    _LIST = "rows"
    passed: bool
    rows: list[Record]


class Plan(Study):
    """The least network or the limit of a key. A target out of reach has a `reason`."""

    met: bool
    reason: str | None


class Acceptance(Study):
    """Whether a measured cluster delivers its design, and the likely causes if it does not."""

    passed: bool
    causes: list[Record]
    suspect_hosts: list[str]

    def to_pandas(self) -> DataFrame:
        """A row for each size of each log, measured and simulated."""
        rows = [
            {"log": table["log"], "op": table["op"], "ranks": table["ranks"], **row}
            for table in self.to_dict()["tables"]
            for row in table["rows"]
        ]
        return _frames.from_records(rows)
