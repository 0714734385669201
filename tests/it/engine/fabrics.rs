//! Shapes, routing and contention.

use super::*;
use crate::common::chunks::{run, seconds};
use crate::common::*;

fn inventory(scenario: &str, settings: &[&str]) -> serde_json::Value {
    let args: Vec<&str> = settings
        .iter()
        .flat_map(|setting| ["--set", setting])
        .collect();
    ask("show", scenario, &args)["inventory"].clone()
}

#[test]
fn rails_avoid_the_oversubscribed_spine() {
    assert_near(busbw(SERVERS, &["fabric.oversubscription=4"]), 400.0, 0.03);
    // Two nodes to a leaf: eight rings leave by four uplinks.
    assert_near(
        busbw(
            SERVERS,
            &["fabric.oversubscription=4", "fabric.kind=fat-tree"],
        ),
        200.0,
        0.05,
    );
    assert_near(
        busbw(SERVERS, &["fabric.kind=rail-only", "library.pxn=false"]),
        400.0,
        0.05,
    );
}

#[test]
fn oversubscription_hurts_only_what_crosses_it() {
    let shift = |stride: u32| {
        format!(
            "workload={{ kind = 'flows', pattern = 'shift', stride = {stride}, size = '50MB' }}"
        )
    };
    assert_near(seconds(LEAVES, &[&shift(8)]), 4e-3, 0.01);
    assert_near(
        seconds(
            LEAVES,
            &[
                &shift(16),
                "fabric.pod_leaves=2",
                "fabric.oversubscription=[2, 3]",
            ],
        ),
        6e-3,
        0.01,
    );
    assert_near(busbw(LEAVES, &[]), 50.0, 0.01);
    assert!((10.0..18.0).contains(&busbw(LEAVES, &["workload.placement=random"])));
}

#[test]
fn ecmp_collides_like_balls_in_bins_and_static_routes_do_not() {
    let across = flows((0..8).map(|rank| (rank, rank + 8, "5MB")));
    let even = "fabric.oversubscription=1";
    assert_near(
        seconds(
            LEAVES,
            &[&across, even, "fabric.routing=ecmp", "repeats=400"],
        ),
        2.597e-4,
        0.05,
    );
    let shift = "workload={ kind = 'flows', pattern = 'shift', stride = 19, size = '5MB' }";
    for shape in [
        "fabric.pod_leaves=2",
        "fabric.switch_ports=16",
        "fabric.planes=2",
    ] {
        assert_near(
            seconds(LEAVES, &[shift, even, "fabric.routing=static", shape]),
            1e-4,
            0.02,
        );
    }
}

#[test]
fn real_switches_decide_the_tiers() {
    let cluster =
        "node = { nic_bandwidth = '400Gbps' }\nfabric = { kind = 'fat-tree', switch_ports = 64 }";
    for (nodes, switches, links) in [
        (64, 1, 64),
        (128, 6, 256),
        (2048, 96, 4096),
        (4096, 320, 12288),
    ] {
        let got = inventory(
            cluster,
            &[
                &format!("fabric.nodes={nodes}"),
                "cost={ switch = 10, cable = 1 }",
            ],
        );
        assert_eq!(
            (&got["switches"], &got["links"]),
            (&switches.into(), &links.into())
        );
        assert_eq!(
            number(&got["network_cost"]),
            f64::from(10 * switches + links)
        );
        assert_eq!(
            number(&got["bisection_bytes_per_s"]),
            f64::from(nodes / 2) * 50e9
        );
    }
    assert_fails(
        &call("show", cluster, &["--nodes", "100000"]),
        2,
        &["switch_ports", "would need"],
    );
    assert_eq!(
        number(&inventory(LEAVES, &[])["bisection_bytes_per_s"]),
        8.0 * 50e9
    );
}

#[test]
fn uplinks_that_do_not_divide_are_scaled_with_a_warning() {
    let result = run(
        LEAVES,
        &[
            "fabric.oversubscription=3",
            "workload={ kind = 'flows', pattern = 'shift', stride = 8, size = '50MB' }",
        ],
    );
    assert_near(number(&result["time_s"]), 3e-3, 0.01);
    assert!(result["warnings"].to_string().contains("2.67 uplinks"));
    assert_eq!(
        inventory(LEAVES, &["fabric.uplink_bandwidth=800Gbps"])["links"],
        64 + 8
    );
}

#[test]
fn a_torus_is_built_and_routed() {
    let torus = ["fabric={ kind = 'torus', nodes = 64, dimensions = [4, 4, 4], latency = '1us' }"];
    assert_eq!(
        (
            &inventory(SWITCH, &torus)["links"],
            number(&inventory(SWITCH, &torus)["bisection_bytes_per_s"])
        ),
        (&192.into(), 32.0 * 50e9)
    );
    assert_near(
        seconds(SWITCH, &[torus[0], &flows([(0, 42, "8")])]),
        6e-6,
        0.001,
    );
}

#[test]
fn passing_traffic_takes_one_turn_at_a_forwarding_nic() {
    // Node 2's own flow gets half of the link to node 3, however many pass through.
    let result = run(
        RING,
        &[
            "fabric.nodes=9",
            &flows([(2, 3, "25MB"), (0, 3, "50MB"), (1, 3, "50MB")]),
        ],
    );
    assert_near(number(&result["flows"][0]["finish_s"]), 2e-3, 0.02);
    assert_near(number(&result["time_s"]), 5e-3, 0.01);
}

#[test]
fn a_dragonfly_has_one_global_hop() {
    // Five groups of four switches: 40 NIC cables, 6 in each group, and 2 between every two groups.
    let dragonfly =
        "fabric={ kind = 'dragonfly', nodes = 40, leaf_downlinks = 2, latency = '1us' }";
    assert_eq!(
        inventory(SWITCH, &[dragonfly])["links"],
        40 + 5 * 6 + 10 * 2
    );
    assert!(
        seconds(
            SWITCH,
            &[dragonfly, "workload={ op = 'all-to-all', size = 0 }"]
        ) <= 5e-6
    );
}

#[test]
fn planes_split_the_nic_and_add_up_again() {
    for routing in ["fabric.routing=spray", "fabric.routing=ecmp"] {
        assert_near(
            busbw(LEAVES, &["fabric.planes=4", "fabric.nodes=16", routing]),
            50.0,
            0.02,
        );
    }
    // Each plane has 8 leaves, whose 16 uplinks fill one spine.
    assert_eq!(inventory(LEAVES, &["fabric.planes=4"])["switches"], 4 * 9);
}

#[test]
fn a_graph_follows_its_cables_and_names() {
    let graph = r#"
        workload = { kind = "flows", flows = [{ from = 0, to = 1, size = "10MB" }] }
        [fabric]
        kind = "graph"
        nodes = 3
        hosts = ["a", "b", "c"]
        links = [
          { between = ["a/nic0", "left"], bandwidth = "10GB/s" },
          { between = ["left", "right"], bandwidth = "1GB/s", count = 2 },
          { between = ["right", "b/nic0"], bandwidth = "10GB/s" },
        ]"#;
    assert_near(seconds(graph, &[]), 5e-3, 0.01);
    assert_near(
        seconds(graph, &["impairment={ on = 'b', bandwidth_share = 0.1 }"]),
        10e-3,
        0.01,
    );
    assert_fails(
        &call("run", graph, &["--set", &flows([(0, 2, "8")])]),
        2,
        &["no route", "c/gpu0"],
    );
}

#[test]
fn rings_use_every_link_of_a_mesh() {
    for (shape, gpus) in [
        ("mesh", 3),
        ("mesh", 4),
        ("mesh", 6),
        ("mesh", 8),
        ("cube-mesh", 8),
    ] {
        let node = format!(
            "node = {{ gpus = {gpus}, scale_up = '{shape}', scale_up_bandwidth = '150GB/s' }}"
        );
        assert_near(busbw(&node, &[]), 150.0, 0.01);
    }
    assert_near(
        busbw(
            "node = { gpus = 2, scale_up = 'mesh', scale_up_bandwidth = '448GB/s', mesh_peers = 7 }",
            &[],
        ),
        64.0,
        0.01,
    );
}

#[test]
fn pcie_hosts_are_bound_by_their_narrowest_link() {
    let host = "node = { gpus = 4, pcie_bandwidth = '24GB/s', pcie_switches = 1 }\nworkload.size = '256MiB'";
    assert_near(busbw(host, &[]), 24.0, 0.01);
    // All four transfers go up to host memory and down again by the switch's one link.
    assert_near(busbw(host, &["node.peer_to_peer=false"]), 6.0, 0.02);
    assert_near(
        busbw(
            host,
            &["node={ cpus = 2, pcie_switches = 2, cpu_bandwidth = '10GB/s' }"],
        ),
        10.0,
        0.01,
    );
}

#[test]
fn a_scale_up_domain_spans_nodes() {
    let result = run(SERVERS, &["fabric.scale_up_nodes=8"]);
    assert_near(number(&result["busbw_bytes_per_s"]), 900e9, 0.01);
    assert!(
        result["tiers"]
            .as_array()
            .unwrap()
            .iter()
            .all(|tier| tier["name"] == "scale-up" || tier["peak_utilization"] == 0.0)
    );
    assert_near(
        busbw(
            SERVERS,
            &["fabric.scale_up_nodes=2", "node.nic_bandwidth=100Gbps"],
        ),
        16.0 * 12.5,
        0.02,
    );
}

#[test]
fn a_nic_shares_its_link_by_packets_whatever_the_chunk_sizes() {
    // The short flow has chunks of one packet and the long one of 32, yet each gets half the link.
    let result = run(SWITCH, &[&flows([(0, 1, "64MiB"), (0, 2, "500KiB")])]);
    assert_near(
        number(&result["flows"][1]["finish_s"]),
        2.0 * 512e3 / 50e9,
        0.2,
    );
}
