"""Threads, interrupts, pickles and other processes."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fabricsim

# It would run for many minutes.
LONG = {"include": "dgx-h100", "fabric": {"nodes": 64}, "engine": {"level": "packet"}}


class Enough(Exception):
    pass


def test_python_runs_during_long_work_and_can_stop_it(ring):
    shares = []

    def watch(share):
        shares.append(share)
        if share > 0:
            raise Enough

    # More runs are stopped than there are threads, so none may be left running.
    for _ in range(min(multiprocessing.cpu_count(), 4) + 1):
        with pytest.raises(Enough):
            fabricsim.Scenario(LONG).run(progress=watch)
    assert max(shares) < 1
    assert ring.run().time_s == pytest.approx(0.98)


def test_ctrl_c_interrupts_a_run_that_prints_progress():
    script = f"import fabricsim; fabricsim.Scenario({LONG}).run(progress=True)"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        assert process.stderr.read(14) == b"\rfabricsim run"
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.stderr.read()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_works_after_the_parent_has_run(ring, method):
    ring = ring.set({"impairment.jitter": "1ms", "repeats": 4})
    scenarios = [ring.set({"seed": seed}) for seed in range(3)]
    expected = [scenario.run().time_s for scenario in scenarios]
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map(fabricsim.Scenario.run, scenarios)
        with pytest.raises(fabricsim.InputError):
            pool.apply(fabricsim.Scenario.run, [ring.set({"fabric.nodes": 0})])
    assert [result.time_s for result in results] == expected
    assert len(results[0].to_pandas()) == 4


def test_a_pickle_needs_no_file_and_keeps_the_order_of_a_sweep(tmp_path):
    file = tmp_path / "s.toml"
    file.write_text("node.nic_bandwidth = '1GB/s'\n[sweep]\nfabric.nodes = [2, 3]\nseed = [1, 2]")
    pickled = pickle.dumps(fabricsim.Scenario(file))
    file.unlink()
    sweep = pickle.loads(pickle.dumps(pickle.loads(pickled).sweep()))
    assert list(sweep.to_pandas()["fabric.nodes"]) == [2, 2, 3, 3]


def test_a_pickle_of_the_first_release_opens():
    result = pickle.loads(Path(__file__).with_name("stored.pickle").read_bytes())
    assert result.time_s == pytest.approx(0.56)
    assert result.scenario.run().time_s == pytest.approx(0.56)


@pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="needs Slurm")
def test_slurm_runs_a_scenario_that_has_no_file(ring, tmp_path, capsys):
    grid = {"fabric.nodes": [2, 4, 8]}
    sweep = ring.sweep(grid, out=tmp_path, slurm=True, tasks=2, sbatch=["--time", "5"])
    assert sweep.to_pandas().equals(ring.sweep(grid).to_pandas())
    assert len(list(tmp_path.glob("points/logs/*.log"))) == 2
    assert "note: waiting for Slurm job" in capsys.readouterr().err
