import os
from typing import TypedDict, final, type_check_only

__all__ = ["VERSION", "Draft", "Task", "command_line"]

VERSION: str

@type_check_only
class Reply(TypedDict):
    json: str
    text: str
    warnings: list[str]
    files: dict[str, bytes]
    figures: list[tuple[str, str]]

@final
class Draft:
    @staticmethod
    def open(name: str | os.PathLike[str]) -> Draft: ...
    @staticmethod
    def from_text(name: str, text: str) -> Draft: ...
    @staticmethod
    def load(dumped: str) -> Draft: ...
    def changed(self, changes: list[tuple[str, str]]) -> Draft: ...
    def dump(self) -> str: ...

@final
class Task:
    def __new__(
        cls,
        command: str,
        scenarios: list[Draft],
        options: str,
        files: list[tuple[str, bytes] | str | os.PathLike[str]],
        folder: str | os.PathLike[str] | None,
        program: list[str],
    ) -> Task: ...
    def wait(self, seconds: float) -> Reply | None: ...
    def share(self) -> float: ...
    def take_notes(self) -> list[str]: ...
    def cancel(self) -> None: ...

def command_line(arguments: list[str], program: list[str]) -> int: ...
