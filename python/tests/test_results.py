"""Attributes, tables and figures."""

import json
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import fabricsim


def test_keys_are_attributes_at_every_depth(ring):
    result = ring.run()
    assert result.analytic.time_s == result.to_dict()["analytic"]["time_s"]
    assert result.workloads[0].algorithm == "ring"
    assert "busbw_bytes_per_s" in dir(result)
    with pytest.raises(AttributeError, match="time_s"):
        _ = result.time


def test_the_tables_of_a_ring_add_up(ring):
    result = ring.run()
    messages = result.to_pandas("messages")
    assert len(messages) == 8 * 14
    assert messages["size_bytes"].sum() == 14 * 14e9
    assert result.to_pandas("links")["carried_bytes"].sum() == 14 * 14e9
    assert list(result.to_pandas()["time_s"]) == [result.time_s]
    assert result.to_pandas("flows").empty


def test_an_incast_has_flows_and_a_queue():
    incast = {"kind": "flows", "pattern": "incast", "size": "1MB"}
    settings = {"node.nic_bandwidth": "1GB/s", "fabric.nodes": 4, "workload": incast}
    result = fabricsim.Scenario(settings).run(sample="100us")
    assert result.to_pandas("flows")["finish_s"].max() == pytest.approx(3e-3, rel=0.01)
    times = result.to_pandas("queues")["time_s"].unique()
    assert np.diff(times) == pytest.approx(1e-4)


def test_a_sweep_overrules_an_earlier_set(ring):
    grid = {"fabric.nodes": np.array([2, 4, 8]), "seed": range(2)}
    frame = ring.set({"fabric.nodes": 16}).sweep(grid).to_pandas()
    nodes = frame["fabric.nodes"]
    assert list(nodes) == [2, 2, 4, 4, 8, 8]
    assert list(frame["time_s"]) == pytest.approx(list(2 * (nodes - 1) / nodes * 0.56))


def test_a_sweep_in_a_folder_goes_on(ring, tmp_path):
    ring.sweep({"fabric.nodes": [2]}, out=tmp_path)
    assert ring.sweep({"fabric.nodes": [2, 4]}, out=tmp_path).reused == 1


def test_users_text_stays_text(ring):
    named = ring.set({"variant": [{"name": "=<b>"}, {"name": "NA", "fabric.nodes": 2}]})
    sweep = named.sweep()
    assert list(sweep.to_pandas()["variant"]) == ["=<b>", "NA"]
    assert "<b>" not in sweep._repr_html_()


def test_figures_page_and_timeline_come_on_demand(ring, tmp_path):
    result = ring.run()
    assert "<img" not in result._repr_html_()
    figure = result.figures[0]
    figure.save(tmp_path / "a.svg")
    assert ET.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")
    with pytest.raises(fabricsim.InputError, match="SVG"):
        figure.save(tmp_path / "a.png")
    assert figure.svg in result.to_html(tmp_path / "a.html")
    result.save_timeline(tmp_path / "a.json")
    assert len(json.loads((tmp_path / "a.json").read_text())["traceEvents"]) > 8 * 14


def test_a_table_is_refused_if_its_run_would_differ(ring, tmp_path):
    delays = tmp_path / "delays.txt"
    delays.write_text("1ms")
    result = ring.set({"impairment.jitter": {"distribution": "empirical", "file": delays}}).run()
    delays.write_text("2ms")
    with pytest.raises(fabricsim.InputError, match="has changed"):
        result.to_pandas("links")


def test_without_pandas_the_extra_is_named(ring, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"fabricsim\[pandas\]"):
        ring.run().to_pandas()


def test_the_critical_path_is_a_frame(ring):
    assert list(ring.explain().to_pandas("culprits").columns[:3]) == ["kind", "name", "cost_s"]
    late = ring.set({"straggler.ranks": [1], "straggler.delay": "2s"}).explain()
    segments = late.to_pandas("segments")
    assert (segments.end_s - segments.start_s).sum() == pytest.approx(late.time_s)
    assert list(late.to_pandas("culprits").name) == ["node1/gpu0"]
    assert late.to_pandas().time_s.sum() == pytest.approx(late.time_s)
