"""Every command gives what the command line gives."""

import io

import pytest

import fabricsim

pytestmark = pytest.mark.filterwarnings("ignore::fabricsim.SimulationWarning")

SETTINGS = {"fabric.nodes": 2, "workload.size": "4MiB", "impairment.jitter": "2us", "repeats": 2}
FLAGS = ["dgx-h100", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
CLUSTER = fabricsim.Scenario("dgx-h100").set(SETTINGS)


@pytest.mark.parametrize(
    ("name", "options", "flags"),
    [
        ("run", {}, []),
        ("run", {"links": True}, ["--links"]),
        ("estimate", {}, []),
        ("show", {}, []),
        ("explain", {}, []),
        ("bench", {"min_bytes": "1MiB", "step_factor": 4}, ["-b", "1MiB", "-f", "4"]),
        ("compare", {"other": {"fabric.nodes": 4}}, ["--with", "fabric.nodes=4"]),
        ("sweep", {"grid": {"seed": [1, 2]}}, ["--set", "sweep.seed=[1, 2]", "--out", "out"]),
        ("design", {"max_slowdown": 0.1}, ["--max-slowdown", "10%"]),
        ("plan", {"max_slowdown": "20%"}, ["--max-slowdown", "20%"]),
    ],
)
def test_a_method_gives_the_commands_json(command, name, options, flags):
    assert getattr(CLUSTER, name)(**options).to_dict() == command(name, *FLAGS, *flags)


def test_a_launch_script_gets_a_faster_layout(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text(
        "torchrun --nproc_per_node 8 train.py --num-layers 4 --hidden-size 1024 --bf16"
        " --num-attention-heads 8 --vocab-size 1024 --seq-length 1024 --micro-batch-size 1"
        " --global-batch-size 16 --tensor-model-parallel-size 8"
    )
    job = fabricsim.import_scenario(script, gpu="h100", nodes=1)
    found = job.layout(free="all", memory_margin="20%")
    assert found.choice.step_s < found.given.step_s
    assert found.to_pandas()["step_s"].is_monotonic_increasing
    assert job.set({"node.gpu_memory": "10MB"}).layout().choice is None


def test_logs_are_paths_or_open_files(command, tmp_path):
    design = fabricsim.Scenario("dgx-h100").set({"fabric.nodes": 2})
    slow = design.set({"impairment.bandwidth_share": "25%"})
    text = str(slow.bench("64MiB", "128MiB"))
    log = tmp_path / "slow.log"
    log.write_text(text, encoding="utf-16")

    verdict = design.accept(log)
    assert verdict.to_dict() == command("accept", "dgx-h100", log, "--nodes=2")
    assert not verdict.passed
    assert list(verdict.to_pandas()["size_bytes"]) == [64 << 20, 128 << 20]
    assert slow.accept(io.StringIO(text)).passed
    assert design.calibrate(log).to_dict() == command("calibrate", "dgx-h100", log, "--nodes=2")


def test_compare_takes_a_name(command):
    compared = fabricsim.Scenario("dgx-a100").compare("dgx-h100")
    assert compared.to_dict() == command("compare", "dgx-a100", "dgx-h100")


def test_an_import_is_a_scenario():
    dump = io.BytesIO(b"SwitchName=leaf Nodes=host[1-3]")
    cluster = fabricsim.import_scenario(dump, gpu="H100", network="roce")
    assert cluster.show().inventory.gpus == 24
    with pytest.raises(fabricsim.InputError, match="h100"):
        fabricsim.import_scenario(dump, gpu="h1000")


def test_the_commands_without_a_scenario(command):
    assert fabricsim.catalogue().to_dict() == command("show")
    assert "fabric" in fabricsim.schema()["properties"]
    assert fabricsim.formulas().passed
