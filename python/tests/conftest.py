import json
import subprocess
import sys

import pytest

import fabricsim


@pytest.fixture
def ring():
    """Its all-reduce takes 2 * 7/8 * 14 GB / 25 GB/s = 0.98 s."""
    return fabricsim.Scenario(
        {
            "node": {"nic_bandwidth": "200Gbps"},
            "fabric": {"kind": "ring", "nodes": 8},
            "workload": {"size": "14GB"},
        }
    )


@pytest.fixture
def command(tmp_path):
    """The JSON that the wheel's own command prints."""

    def ask(*arguments):
        words = [sys.executable, "-m", "fabricsim", *map(str, arguments), "--json"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    return ask
