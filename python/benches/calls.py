"""What a call costs beyond its simulation: python python/benches/calls.py

Each case simulates next to nothing, so its whole time is a bound on that cost.
"""

import pickle
import statistics
import timeit
from collections.abc import Callable

import fabricsim

PAIR = {"node": {"nic_bandwidth": "400Gbps"}, "fabric": {"nodes": 2}, "workload": {"size": 8}}
bare = fabricsim.Scenario(PAIR)
preset = fabricsim.Scenario("dgx-h100").set({"fabric.nodes": 1, "workload.size": 8})

CASES: dict[str, Callable[[], object]] = {
    "run of two GPUs": lambda: bare.run().time_s,
    "the same from a dict": lambda: fabricsim.Scenario(PAIR).run().time_s,
    "set and estimate on a preset": lambda: preset.set({"seed": 2}).estimate().time_s,
    "set and run on a preset": lambda: preset.set({"seed": 2}).run().time_s,
    "pickle and unpickle a preset": lambda: pickle.loads(pickle.dumps(preset)),
}

for name, case in CASES.items():
    median_s = statistics.median(timeit.repeat(case, number=1, repeat=2000))
    print(f"{median_s * 1e3:6.3f} ms  {name}")
