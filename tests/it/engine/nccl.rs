//! The NCCL model against public measurements, whose sources `docs/accuracy.md` lists.

use super::busbw;
use crate::common::*;

const H100: &str = "include = 'dgx-h100'\nfabric.nodes = 1\nworkload.size = '8GiB'";

#[test]
fn large_all_reduces_reach_the_measured_busbw() {
    assert_near(busbw(H100, &["workload.algorithm=ring"]), 367.0, 0.03);
    assert_near(busbw(H100, &[]), 480.0, 0.03);
    assert_near(busbw(H100, &["library.nvls=false"]), 367.0, 0.03);
    assert_near(busbw(&H100.replace("h100", "a100"), &[]), 235.0, 0.03);
    assert_near(
        busbw(
            &H100.replace("h100", "a100"),
            &["fabric.nodes=2", "workload.algorithm=ring"],
        ),
        190.0,
        0.03,
    );
    assert_near(busbw(&H100.replace("h100", "b200"), &[]), 838.0, 0.03);
}

#[test]
fn the_choice_moves_from_ll_trees_to_simple_rings() {
    let rows = ask(
        "bench",
        "include = 'dgx-a100'",
        &["--nodes", "16", "-b", "1K", "-e", "1G", "-f", "1048576"],
    )["rows"]
        .clone();
    assert_eq!(
        (&rows[0]["algorithm"], &rows[0]["protocol"]),
        (&"tree".into(), &"LL".into())
    );
    assert_eq!(rows[1]["algorithm"], "ring");
    // NCCL's own estimate: 6.8 + 2 (7 x 0.6 + 4 x 5) us.
    assert_near(number(&rows[0]["time_s"]), 55.2e-6, 0.2);
}

#[test]
fn merging_slices_changes_the_time_by_under_two_percent() {
    for impairment in [
        "impairment.latency=0",
        "impairment.jitter=200ns",
        "impairment={ on = 'node1/nic2', bandwidth_share = 0.5 }",
    ] {
        let settings = [
            "node.gpus=4",
            "fabric.nodes=3",
            "workload={ size = '1GiB', algorithm = 'ring' }",
            impairment,
        ];
        let (merged, exact) = (
            run(H100, &settings),
            run(H100, &[&settings[..], &["engine.shortcuts=false"]].concat()),
        );
        assert_near(number(&merged["time_s"]), number(&exact["time_s"]), 0.02);
        assert_near(
            number(&merged["links"][0]["bytes"]),
            number(&exact["links"][0]["bytes"]),
            1e-3,
        );
    }
}
