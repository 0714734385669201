//! Every collective and algorithm against its closed form.

use super::*;
use crate::common::chunks::{run, seconds};
use crate::common::*;

#[test]
fn every_collective_fills_an_ideal_link() {
    for op in [
        "all-reduce",
        "all-gather",
        "reduce-scatter",
        "broadcast",
        "reduce",
        "all-to-all",
        "send-recv",
    ] {
        assert_near(busbw(SWITCH, &[&format!("workload.op={op}")]), 50.0, 0.015);
    }
}

#[test]
fn every_algorithm_meets_its_closed_form_on_an_ideal_network() {
    let shapes = [
        (SWITCH, 2),
        (SWITCH, 3),
        (SWITCH, 7),
        (SWITCH, 24),
        (SERVERS, 1),
        (SERVERS, 2),
        (SERVERS, 4),
    ];
    for algorithm in [
        "ring",
        "tree",
        "halving-doubling",
        "hierarchical",
        "direct",
        "nvls",
        "nvls-tree",
        "sharp",
    ] {
        for (scenario, nodes) in shapes {
            let settings = [
                &format!("workload.algorithm={algorithm}"),
                &format!("fabric.nodes={nodes}"),
                "workload.size=256MiB",
            ];
            let result = run(scenario, &settings);
            let ratio = number(&result["time_s"]) / number(&result["analytic"]["time_s"]);
            // The closed forms leave out the filling of pipelines and relays.
            assert!(
                (0.999..if scenario == SWITCH { 1.025 } else { 1.08 }).contains(&ratio),
                "{settings:?} {scenario}: {ratio}"
            );
        }
    }
}

#[test]
fn the_closed_forms_match_hand_arithmetic() {
    // In units of the buffer's time on one link.
    for (algorithm, nodes, buffers) in [
        ("tree", 2, 1.0),
        ("tree", 8, 2.0),
        ("halving-doubling", 6, 3.5),
        ("sharp", 8, 1.0),
    ] {
        let estimate = ask(
            "estimate",
            SWITCH,
            &[
                "--algorithm",
                algorithm,
                "--nodes",
                &nodes.to_string(),
                "--size",
                "50GB",
            ],
        );
        assert_near(number(&estimate["time_s"]), buffers, 1e-9);
    }
}

#[test]
fn halving_doubling_has_logarithmic_latency() {
    let settings = [
        "workload={ algorithm = 'halving-doubling', size = 256 }",
        "fabric={ nodes = 64, latency = '5us' }",
    ];
    assert_near(seconds(SWITCH, &settings), 12.0 * 10e-6, 0.001);
}

#[test]
fn a_two_node_tree_beats_the_line_rate_and_the_summary_says_why() {
    let args = [
        "--nodes",
        "2",
        "--algorithm",
        "tree",
        "--set",
        "node={ nics = 1, nic_bandwidth = '100Gbps' }",
    ];
    assert_near(
        number(&ask("run", SERVERS, &args)["busbw_bytes_per_s"]),
        12.5e9 * 30.0 / 16.0,
        0.02,
    );
    assert!(
        String::from_utf8_lossy(&call("run", SERVERS, &args).stdout)
            .contains("busbw is above the 12.5 GB/s")
    );
}

#[test]
fn all_to_all_is_bound_by_what_leaves_the_node_and_needs_pxn_without_spines() {
    let all_to_all = [
        "fabric.nodes=4",
        "workload={ op = 'all-to-all', size = '256MiB' }",
    ];
    assert_near(busbw(SERVERS, &all_to_all), 50.0 * 31.0 / 24.0, 0.03);
    assert_near(
        busbw(
            SERVERS,
            &[all_to_all[0], all_to_all[1], "fabric.kind=rail-only"],
        ),
        50.0 * 31.0 / 24.0,
        0.03,
    );
    let args = [
        "--op",
        "all-to-all",
        "--set",
        "fabric.kind=rail-only",
        "--set",
        "library.pxn=false",
    ];
    assert_fails(&call("run", SERVERS, &args), 2, &["no route"]);
}

#[test]
fn an_algorithm_that_cannot_do_the_job_names_those_that_can() {
    assert_fails(
        &call("run", SWITCH, &["--op", "broadcast", "--algorithm", "tree"]),
        2,
        &["cannot do broadcast", "ring"],
    );
    assert_fails(
        &call("run", RING, &["--algorithm", "sharp"]),
        2,
        &["needs a switch"],
    );
}
