"""What a scenario may be made of, and what is refused."""

import json

import numpy as np
import pytest

import fabricsim


def test_set_leaves_the_original_alone(ring):
    assert ring.set({"fabric.nodes": 2}).run().time_s == pytest.approx(0.56)
    assert ring.run().time_s == pytest.approx(0.98)


@pytest.mark.parametrize("nodes", [np.int32(2), np.float64(2), np.float32(2), np.array(2), 2.0])
def test_numpy_numbers_are_numbers(ring, nodes):
    assert ring.set({"fabric.nodes": nodes}).estimate().time_s == pytest.approx(0.56)


def test_a_dict_may_have_includes_dotted_keys_and_none():
    cluster = fabricsim.Scenario({"include": "dgx-h100", "fabric.nodes": 3, "within": None})
    assert cluster.show().inventory.gpus == 24


def test_resolved_settings_are_a_scenario(tmp_path):
    cluster = fabricsim.Scenario("dgx-h100").set({"workload.size": "1MiB"})
    shown = cluster.show()
    (tmp_path / "s.json").write_text(json.dumps(shown.settings))
    copies = [
        fabricsim.Scenario(shown.settings),
        fabricsim.Scenario(tmp_path / "s.json"),
        fabricsim.Scenario.from_toml(str(shown)),
    ]
    # Settings that a preset made without a word now count as the user's, and some are idle.
    with pytest.warns(fabricsim.SimulationWarning, match="no effect"):
        assert {copy.run().time_s for copy in copies} == {cluster.run().time_s}


def test_named_files_are_found_after_a_change_of_folder(tmp_path, monkeypatch):
    (tmp_path / "delays.txt").write_text("5ms")
    (tmp_path / "s.toml").write_text(
        "include = 'dgx-h100'\nworkload.size = 8\n"
        "impairment.jitter = { distribution = 'empirical', file = 'delays.txt' }"
    )
    monkeypatch.chdir(tmp_path)
    cluster = fabricsim.Scenario("s.toml")
    monkeypatch.chdir(tmp_path.parent)
    assert cluster.run().time_s > 5e-3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fabric.nodse": 2}, "did you mean `nodes`"),
        ({"fabric.nodes": 2.5}, "fabric.nodes.*whole number"),
        ({"fabric.nodes": None}, "fabric.nodes.*None"),
        ({"impairment.loss": float("nan")}, "impairment.loss"),
        ({"impairment.loss": object()}, "impairment.loss.*object"),
        ({"node.nic_bandwidth": 400}, "node.nic_bandwidth"),
    ],
)
def test_bad_input_names_its_key(ring, settings, words):
    with pytest.raises(fabricsim.InputError, match=words):
        ring.set(settings).run()


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(fabricsim.InputError, match="dgx-h100"):
        fabricsim.Scenario("dgx-h10")


def test_a_failed_job_is_no_input_error(ring):
    with pytest.raises(fabricsim.JobFailed, match="gave up"):
        ring.set({"impairment.loss": 1}).run()


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(fabricsim.SimulationWarning) as caught:
        result = fabricsim.Scenario("training-7b").estimate()
    assert [str(warning.message) for warning in caught] == result.warnings
    assert {warning.filename for warning in caught} == {__file__}
