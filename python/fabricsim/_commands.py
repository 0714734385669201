"""The commands that take no scenario."""

from collections.abc import Sequence
from typing import Any

from ._call import File, Progress, call, warn
from ._results import Formulas, Result
from ._scenario import Quantity, Scenario


def catalogue() -> Result:
    """The built-in presets and experiments, as `builtins`."""
    return Result(call("show"))


def schema() -> dict[str, Any]:
    """A JSON Schema of scenarios."""
    return Result(call("schema")).to_dict()


def formulas(*, progress: Progress = None) -> Formulas:
    """Checks where the closed forms hold, and where they break."""
    return Formulas(warn(call("formulas", progress=progress)))


def import_scenario(
    *files: File,
    gpu: str | None = None,
    nodes: int | None = None,
    gpus: int | None = None,
    nics: int | None = None,
    hca: Sequence[str] | None = None,
    nic_bandwidth: str | None = None,
    network: str | None = None,
    oversubscription: Quantity | None = None,
) -> Scenario:
    """Makes a scenario of topology dumps, a launch script or an htsim matrix, as `import` does."""
    options = {
        "gpu": gpu,
        "nodes": nodes,
        "gpus": gpus,
        "nics": nics,
        "hca": hca,
        "nic_bandwidth": nic_bandwidth,
        "network": network,
        "oversubscription": oversubscription,
    }
    return Scenario.from_toml(warn(call("import", options=options, files=files))["text"])
