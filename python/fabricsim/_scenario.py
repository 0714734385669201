"""A scenario, and the commands that take one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from . import _results
from ._call import File, Path, Progress, call, warn
from ._native import Draft
from ._run import Run
from ._values import to_json

Quantity: TypeAlias = str | float


class Scenario:
    """A cluster, what is wrong with it, and the work that it runs. It never changes.

    Each command is a method, and `set` changes the scenario's keys. Methods that may take long
    have `progress`: a function that is given the share of the current stage, or whether to print
    that. By default it is printed in a terminal or a notebook.
    """

    def __init__(self, source: Path | Mapping[str, Any]) -> None:
        """Opens a file in TOML or JSON, a built-in name, or a dict with the keys of such a file."""
        self._changes: dict[str, str] = {}
        if isinstance(source, Mapping):
            dotted = {key: value for key, value in source.items() if "." in str(key)}
            tables = {key: value for key, value in source.items() if key not in dotted}
            self._name = "scenario"
            self._draft = Draft.from_text(self._name, to_json(tables, self._name))
            self._draft = self.set(dotted)._draft
        else:
            self._name = os.fspath(source)
            # The files that it names must still be found after a change of folder.
            self._draft = Draft.open(os.path.abspath(source) if os.path.isfile(source) else source)

    @classmethod
    def from_toml(cls, text: str) -> Scenario:
        """Reads the text of a scenario file. Paths in it start from the working folder."""
        return cls._of("scenario", Draft.from_text("scenario", text), {})

    @classmethod
    def _of(cls, name: str, draft: Draft, changes: dict[str, str]) -> Scenario:
        scenario = cls.__new__(cls)
        scenario._name = name
        scenario._draft = draft
        scenario._changes = changes
        return scenario

    def set(self, settings: Mapping[str, Any]) -> Scenario:
        """A new scenario with these dotted keys set, such as `{"fabric.nodes": 16}`.

        Keys depend on each other, so they are checked together by the next command.
        """
        changes = {key: to_json(value, key) for key, value in settings.items()}
        draft = self._draft.changed(list(changes.items()))
        return self._of(self._name, draft, self._changes | changes)

    def run(
        self,
        *,
        links: bool = False,
        tables: bool = False,
        html: bool = False,
        timeline: bool = False,
        sample: str | None = None,
        progress: Progress = None,
    ) -> Run:
        """Simulates all repeats.

        `links` lists every link, and not only the busiest. `tables`, `html` and `timeline` make
        those at once, which saves a second run later. `sample` is the time between queue samples.
        """
        wanted = {"tables": tables, "html": html, "timeline": timeline}
        options = {"links": links, "sample": sample if any(wanted.values()) else None, **wanted}
        return Run(warn(call("run", [self._draft], options, progress=progress)), self, sample)

    def estimate(self) -> _results.Estimate:
        """The closed forms alone, at once."""
        return _results.Estimate(warn(call("estimate", [self._draft])))

    def show(self) -> _results.Result:
        """The resolved `settings` and the `inventory`. Its text is a scenario file."""
        return _results.Result(warn(call("show", [self._draft])))

    def bench(
        self,
        min_bytes: Quantity | None = None,
        max_bytes: Quantity | None = None,
        *,
        step_factor: int | None = None,
        step_bytes: Quantity | None = None,
        gpus_per_thread: int | None = None,
        progress: Progress = None,
    ) -> _results.Bench:
        """What nccl-tests would print. Sizes double unless a step is given."""
        options = {
            "min_bytes": min_bytes,
            "max_bytes": max_bytes,
            "step_factor": step_factor,
            "step_bytes": step_bytes,
            "gpus_per_thread": gpus_per_thread,
        }
        return _results.Bench(warn(call("bench", [self._draft], options, progress=progress)))

    def explain(self, *, progress: Progress = None) -> _results.Explanation:
        """Where the time beyond the formula goes."""
        return _results.Explanation(warn(call("explain", [self._draft], progress=progress)))

    def compare(
        self, other: Scenario | Path | Mapping[str, Any], *, progress: Progress = None
    ) -> _results.Comparison:
        """Holds this scenario, A, against another one or against itself with some keys set."""
        if isinstance(other, Mapping):
            b = self.set(other)
        else:
            b = other if isinstance(other, Scenario) else Scenario(other)
        options = {"names": [self._name_beside(b), b._name_beside(self)]}
        reply = call("compare", [self._draft, b._draft], options, progress=progress)
        return _results.Comparison(warn(reply))

    def sweep(
        self,
        grid: Mapping[str, Iterable[Any]] | None = None,
        *,
        out: Path | None = None,
        jobs: int | None = None,
        slurm: bool = False,
        tasks: int | None = None,
        sbatch: Sequence[str] | None = None,
        progress: Progress = None,
    ) -> _results.Sweep:
        """Runs every combination of the grid's values, and of the scenario's own `[sweep]`.

        With a folder `out`, finished points are kept there and are not run again. `slurm` runs them
        as a job array of at most `tasks` tasks, and `sbatch` is a list of options for that command.
        """
        options: dict[str, object] = {"grid": grid, "jobs": jobs}
        options |= {"slurm": slurm, "tasks": tasks, "sbatch": sbatch}
        reply = call("sweep", [self._draft], options, out=out, progress=progress)
        return _results.Sweep(warn(reply))

    def design(
        self,
        *,
        max_slowdown: Quantity | None = None,
        out: Path | None = None,
        jobs: int | None = None,
        slurm: bool = False,
        tasks: int | None = None,
        sbatch: Sequence[str] | None = None,
        progress: Progress = None,
    ) -> _results.Design:
        """Chooses the cheapest fabric within `max_slowdown` of the fastest.

        Without `max_slowdown`, the total cost decides if `cost.gpu_hour` is set, and else the limit
        is 5%. `out`, `jobs` and the options for Slurm are those of `sweep`.
        """
        options: dict[str, object] = {"max_slowdown": max_slowdown, "jobs": jobs}
        options |= {"slurm": slurm, "tasks": tasks, "sbatch": sbatch}
        reply = call("design", [self._draft], options, out=out, progress=progress)
        return _results.Design(warn(reply))

    def layout(
        self,
        *,
        free: Sequence[str] | str | None = None,
        memory_margin: Quantity | None = None,
        progress: Progress = None,
    ) -> _results.Layouts:
        """Finds the fastest parallel layout that fits in memory.

        A key that the scenario sets stays fixed, unless `free` names it or is `"all"`.
        """
        keys = free.split(",") if isinstance(free, str) else free
        options = {"free": keys, "memory_margin": memory_margin}
        return _results.Layouts(warn(call("layout", [self._draft], options, progress=progress)))

    def plan(
        self,
        *,
        max_overhead: Quantity | None = None,
        step_time: str | None = None,
        max_slowdown: Quantity | None = None,
        vary: str | None = None,
        progress: Progress = None,
    ) -> _results.Plan:
        """The least network that meets one target, or else how far the key `vary` may go."""
        options = {
            "max_overhead": max_overhead,
            "step_time": step_time,
            "max_slowdown": max_slowdown,
            "vary": vary,
        }
        return _results.Plan(warn(call("plan", [self._draft], options, progress=progress)))

    def accept(
        self,
        *logs: File,
        tolerance: Quantity | None = None,
        min_size: Quantity | None = None,
        size_from_log: bool = False,
        progress: Progress = None,
    ) -> _results.Acceptance:
        """Holds nccl-tests logs, as paths or open files, against this design."""
        options = {"tolerance": tolerance, "min_size": min_size, "size_from_log": size_from_log}
        reply = call("accept", [self._draft], options, files=logs, progress=progress)
        return _results.Acceptance(warn(reply))

    def calibrate(
        self, *logs: File, step_time: str | None = None, progress: Progress = None
    ) -> _results.Result:
        """Fits `tuning` to nccl-tests logs or to a step's time. Its text is a file to include."""
        options = {"step_time": step_time}
        reply = call("calibrate", [self._draft], options, files=logs, progress=progress)
        return _results.Result(warn(reply))

    def _name_beside(self, other: Scenario) -> str:
        own = [item for item in self._changes.items() if item not in other._changes.items()]
        return ", ".join([self._name, *(f"{key}={value}" for key, value in own)])

    def __repr__(self) -> str:
        changes = ", ".join(f'"{key}": {value}' for key, value in self._changes.items())
        return f"<Scenario {self._name}{f' with {{{changes}}}' if changes else ''}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self._name, "draft": self._draft.dump(), "changes": self._changes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._name = state["name"]
        self._draft = Draft.load(state["draft"])
        self._changes = state["changes"]
