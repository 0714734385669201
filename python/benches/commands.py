"""Times every command through the shell, Python and HTTP, on a small input and a large one.

With the package installed: python python/benches/commands.py target/release/fabricsim [COMMAND...]
It prints the rows of the table in docs/performance.md.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fabricsim

# A case is run again, up to three times, while all its runs have taken less than this.
PATIENCE_S = 1.0


@dataclass
class Case:
    """A command's input. `options` are for Python and HTTP, and `flags` for a shell."""

    command: str
    scenario: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    flags: str = ""
    file: str | None = None
    other: str | None = None


def cases(nodes: int) -> list[Case]:
    """The commands on a cluster of B200 servers with RoCE, whose leaves are 2:1."""
    cluster = (
        'include = ["dgx-b200", "roce"]\n'
        f"fabric = {{ nodes = {nodes}, switch_ports = 64, oversubscription = 2 }}\n"
    )
    gather = cluster + 'workload = { op = "all-gather", size = "768MiB" }\n'
    training = cluster + (
        'workload = { kind = "training", model = "llama3-70b", sequence = 4096, '
        f"global_batch = {4 * nodes}, tp = 8, pp = 2, cp = 1, zero = 1 }}\n"
    )
    faulty = training + 'impairment = { on = "node1/nic3", bandwidth_share = "30%" }\n'
    slow_nics = gather + 'impairment.bandwidth_share = "60%"\n'
    log = str(fabricsim.Scenario.from_toml(slow_nics).bench("128MiB", "8GiB", step_factor=4))
    leaves = range(nodes // 2)
    topology = "".join(f"SwitchName=s{n} Nodes=h[{2 * n}-{2 * n + 1}]\n" for n in leaves)
    topology += f"SwitchName=top Switches=s[0-{leaves[-1]}]\n"
    sizes = {"min_bytes": "1KiB", "max_bytes": "4GiB", "step_factor": 4}
    return [
        Case("estimate", training),
        Case("show", training),
        Case("import", options={"gpu": "b200"}, flags="--gpu b200", file=topology),
        Case("run", training),
        Case("explain", faulty),
        Case("compare", training, other=faulty),
        Case("bench", gather, sizes, "-b 1KiB -e 4GiB -f 4"),
        Case("sweep", gather + 'sweep."impairment.jitter" = ["0us", "1us", "5us"]'),
        Case("plan", training, {"max_slowdown": "3%"}, "--max-slowdown 3%"),
        Case("design", training),
        Case("layout", training, {"free": ["tp", "pp"]}, "--free tp,pp"),
        Case("accept", gather, file=log),
        Case("calibrate", gather, file=log),
    ]


def in_shell(case: Case, binary: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        texts = {"a.toml": case.scenario, "b.toml": case.other, "input.txt": case.file}
        given = {name: text for name, text in texts.items() if text is not None}
        for name, text in given.items():
            Path(folder, name).write_text(text)
        out = ["--out", "out"] if case.command == "sweep" else []
        words = [binary, case.command, *given, *case.flags.split(), *out]
        done = subprocess.run(words, cwd=folder, capture_output=True, check=False)
    if done.returncode > 1:
        raise RuntimeError(done.stderr.decode())


def in_python(case: Case) -> None:
    files = [io.StringIO(case.file)] if case.file else []
    if case.scenario is None:
        fabricsim.import_scenario(*files, **case.options)
        return
    others = [fabricsim.Scenario.from_toml(case.other)] if case.other else []
    method = getattr(fabricsim.Scenario.from_toml(case.scenario), case.command)
    method(*files, *others, **case.options)


def over_http(case: Case, address: str) -> None:
    files = [{"name": "input.txt", "text": case.file}] if case.file else []
    body = {"scenario": case.scenario, "other": case.other, "files": files, "options": case.options}
    with urllib.request.urlopen(
        f"{address}api/{case.command}", json.dumps(body).encode()
    ) as answer:
        json.load(answer)


def best_time(work: Callable[[], None]) -> str:
    times: list[float] = []
    while len(times) < 3 and sum(times) < PATIENCE_S:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    best = min(times)
    return f"{best:.1f} s" if best >= 1 else f"{1e3 * best:.0f} ms"


def times_of(case: Case, binary: str, address: str) -> list[str]:
    return [
        best_time(lambda: in_shell(case, binary)),
        best_time(lambda: in_python(case)),
        best_time(lambda: over_http(case, address)),
    ]


def main() -> None:
    warnings.simplefilter("ignore", fabricsim.SimulationWarning)
    binary = str(Path(sys.argv[1]).resolve())
    words = [binary, "serve", "--port", "0", "--no-open"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().strip()
            for small, large in zip(cases(6), cases(384), strict=True):
                if small.command in (sys.argv[2:] or [small.command]):
                    times = times_of(small, binary, address) + times_of(large, binary, address)
                    print(f"| `{small.command}` | {' | '.join(times)} |", flush=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
