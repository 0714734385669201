"""A discrete-event network simulator for GPU training clusters.

Open a `Scenario`, set keys, and call a command:

>>> import fabricsim
>>> cluster = fabricsim.Scenario("dgx-h100").set({"fabric.nodes": 2, "workload.size": "64MiB"})
>>> cluster.run().time_s > cluster.estimate().time_s
True
"""

from ._commands import catalogue, formulas, import_scenario, schema
from ._errors import Error, InputError, InternalError, JobFailed, SimulationWarning
from ._figure import Figure
from ._native import VERSION as __version__
from ._results import (
    Acceptance,
    Bench,
    Comparison,
    Design,
    Estimate,
    Explanation,
    Formulas,
    Layouts,
    Plan,
    Record,
    Result,
    Study,
    Sweep,
)
from ._run import Run
from ._scenario import Scenario

__all__ = [
    "Acceptance",
    "Bench",
    "Comparison",
    "Design",
    "Error",
    "Estimate",
    "Explanation",
    "Figure",
    "Formulas",
    "InputError",
    "InternalError",
    "JobFailed",
    "Layouts",
    "Plan",
    "Record",
    "Result",
    "Run",
    "Scenario",
    "SimulationWarning",
    "Study",
    "Sweep",
    "__version__",
    "catalogue",
    "formulas",
    "import_scenario",
    "schema",
]
