"""The manual's code and the notebook run as written."""

import doctest
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

import fabricsim

ROOT = Path(__file__).parents[2]


def test_the_packages_docstring():
    assert doctest.testmod(fabricsim) == (0, 3)


@pytest.mark.filterwarnings("ignore::fabricsim.SimulationWarning")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_a_pages_python(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})


def test_the_notebook_draws_its_three_answers():
    folder = ROOT / "python/notebooks"
    notebook = nbformat.read(folder / "questions.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=folder)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
