"""Runs a command on other threads, and waits for it where Ctrl-C can be heard."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FrameType
from typing import IO, TYPE_CHECKING, TypeAlias

from . import _native
from ._errors import SimulationWarning
from ._values import to_json

if TYPE_CHECKING:
    from ._native import Reply

Path: TypeAlias = str | os.PathLike[str]
File: TypeAlias = Path | IO[str] | IO[bytes]
Progress: TypeAlias = bool | Callable[[float], object] | None

# The words that start the `fabricsim` command, also in the tasks of a Slurm array.
PROGRAM = [sys.executable, "-m", "fabricsim"]

_POLL_S = 0.1
# Work that is quicker than this shows no progress.
_QUIET_S = 1.0


def call(
    command: str,
    drafts: Sequence[_native.Draft] = (),
    options: Mapping[str, object] | None = None,
    *,
    files: Iterable[File] = (),
    out: Path | None = None,
    progress: Progress = None,
) -> Reply:
    """An option that is `None` keeps its default."""
    contents = [_file(file) for file in files]
    written = to_json(options or {}, command)
    task = _native.Task(command, list(drafts), written, contents, out, PROGRAM)
    line = _ProgressLine(command)
    try:
        while True:
            reply = task.wait(_POLL_S)
            for note in task.take_notes():
                line.clear()
                print(f"note: {note}", file=sys.stderr)
            if reply is not None:
                return reply
            if callable(progress):
                progress(task.share())
            elif progress or (progress is None and _is_watched()):
                line.show(task.share())
    finally:
        task.cancel()
        line.clear()


def warn(reply: Reply) -> Reply:
    """Issues the reply's warnings at the line that called this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    for message in reply["warnings"]:
        warnings.warn(message, SimulationWarning, stacklevel=level)
    return reply


def _file(file: File) -> Path | tuple[str, bytes]:
    if isinstance(file, str | os.PathLike):
        return file
    contents = file.read()
    name = str(getattr(file, "name", "text"))
    return name, contents.encode() if isinstance(contents, str) else contents


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _ProgressLine:
    """One line on standard error, which terminals and notebooks both overwrite."""

    def __init__(self, command: str) -> None:
        self._command = command
        self._started = time.monotonic()
        self._shown = ""

    def show(self, share: float) -> None:
        elapsed = time.monotonic() - self._started
        text = f"fabricsim {self._command}: {share:4.0%} of this stage, {elapsed:.0f} s"
        if elapsed >= _QUIET_S and text != self._shown:
            self._shown = text
            print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._shown:
            print("\r" + " " * len(self._shown) + "\r", end="", file=sys.stderr, flush=True)
