"""A figure of a report."""

import base64
import html
import os
import pathlib
from dataclasses import dataclass, field

from ._errors import InputError


@dataclass(frozen=True)
class Figure:
    """An SVG drawing, which a notebook shows."""

    title: str
    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the SVG file."""
        if pathlib.Path(path).suffix.lower() != ".svg":
            raise InputError(f"{os.fspath(path)}: a figure is SVG; end its name with .svg")
        pathlib.Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.svg.encode()).decode()
        return f'<img alt="{html.escape(self.title)}" src="data:image/svg+xml;base64,{data}">'
