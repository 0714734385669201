"""The result of a simulation, whose larger parts are made when they are first asked for."""

from __future__ import annotations

import json
import pathlib
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from . import _frames
from ._call import Path, call, warn
from ._errors import InputError
from ._results import Record, Study

if TYPE_CHECKING:
    from pandas import DataFrame

    from ._native import Reply
    from ._scenario import Scenario

Table: TypeAlias = Literal["repeats", "links", "flows", "messages", "queues"]

_FLOW_COLUMNS = ("workload", "from", "to", "size_bytes", "start_s", "finish_s")
# The option of `run` that makes a file, by the file's ending.
_OPTIONS = {"csv": "tables", "html": "html", "json": "timeline"}


class Run(Study):
    """A simulation. With repeats, numbers are means. A training job also has `training`.

    Tables, figures, the page and the timeline cost another run when first used, unless `run` was
    asked for them. That run gives the same numbers.
    """

    time_s: float
    time_stats: Record
    algbw_bytes_per_s: float
    busbw_bytes_per_s: float
    analytic: Record
    counters: Record
    engine: Record
    workloads: list[Record]

    def __init__(self, reply: Reply, scenario: Scenario, sample: str | None) -> None:
        super().__init__(reply)
        self.scenario = scenario
        self._sample = sample
        self._replies = [reply]

    def to_pandas(self, table: Table = "repeats") -> DataFrame:
        """A row for each repeat, link, flow, message or sample of a queue.

        Messages and queues are those of the first repeat.
        """
        if table not in get_args(Table):
            raise InputError(f"there is no table {table!r}; use {', '.join(get_args(Table))}")
        _frames.require_pandas()
        if table == "flows":
            return _frames.from_records(self.to_dict()["flows"], _FLOW_COLUMNS)
        file = f"{table}.csv"
        return _frames.from_csv(self._with(file)["files"][file])

    def save_timeline(self, path: Path) -> None:
        """Writes the first repeat's messages as a trace for Perfetto."""
        pathlib.Path(path).write_bytes(self._with("timeline.json")["files"]["timeline.json"])

    def _with(self, file: str) -> Reply:
        for reply in self._replies:
            if file in reply["files"]:
                return reply
        options = {_OPTIONS[file.rpartition(".")[2]]: True, "sample": self._sample}
        reply = call("run", [self.scenario._draft], options)
        if json.loads(reply["json"])["time_s"] != self.time_s:
            raise InputError(
                "this result cannot be repeated, since a file that its scenario names or fabricsim "
                "itself has changed; run the scenario again"
            )
        warn({**reply, "warnings": [new for new in reply["warnings"] if new not in self.warnings]})
        self._replies.append(reply)
        return reply
