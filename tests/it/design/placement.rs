use crate::common::{assert_fails, assert_near, call, run, seconds};

#[test]
fn a_ring_in_fragments_leaves_its_leaf_once_for_each() {
    let ring = "repeats = 5
        node.nic_bandwidth = '400Gbps'
        fabric = { kind = 'fat-tree', nodes = 256, leaf_downlinks = 16, oversubscription = 16 }
        workload = { size = '64MiB', algorithm = 'ring' }
        engine.level = 'flow'";
    // A leaf's one uplink carries one stream for each of its runs of nodes.
    let packed = seconds(ring, &[]);
    for (fragment, streams) in [(16, 1.0), (8, 2.0), (4, 4.0)] {
        let settings = [
            "workload.placement=fragmented",
            &format!("workload.fragment={fragment}"),
        ];
        assert_near(seconds(ring, &settings), streams * packed, 0.05);
    }
}

/// Racks of 12 GPUs, and expert groups of 8.
const RACKS: &str = "include = ['nvl72', 'roce']
    fabric = { nodes = 6, scale_up_nodes = 3 }
    [workload]
    kind = 'training'
    model = { family = 'llama', layers = 2, hidden = 1024, heads = 8, vocab = 4096, experts = 8, top_k = 2, expert_width = 512 }
    sequence = 2048
    global_batch = 48
    ep = 8
    gpus = 16";

#[test]
fn aligned_groups_keep_to_the_scale_up_links() {
    let packed = run(RACKS, &[]);
    assert!(packed["warnings"].to_string().contains("aligned"));
    let aligned = run(RACKS, &["workload.placement=aligned"]);
    assert!(!aligned["warnings"].to_string().contains("aligned"));
    let tiers = aligned["training"]["tier_shares"]["ep"]
        .as_object()
        .unwrap();
    assert_eq!(Vec::from_iter(tiers.keys()), ["scale-up"]);
}

#[test]
fn a_job_that_cannot_be_aligned_is_told_how_many_gpus_can() {
    let arguments = [
        "--set",
        "workload.placement=aligned",
        "--set",
        "workload.gpus=24",
    ];
    assert_fails(
        &call("run", RACKS, &arguments),
        2,
        &["only 16 GPUs", "blocks of 8"],
    );
}

#[test]
fn a_sound_fabric_has_no_suspects_however_busy_it_is() {
    let tenants = "include = ['b200', 'infiniband']
        node.gpus = 4
        fabric = { kind = 'rail', nodes = 16, switch_ports = 8, routing = 'ecmp' }
        impairment = { on = 'pcie', latency = '1ns' }
        workload = [
            { gpus = 32, size = '64MiB', placement = 'random' },
            { gpus = 16, size = '32MiB', placement = 'random', op = 'all-to-all' },
            { gpus = 16, size = '32MiB', placement = 'random' },
        ]";
    for seed in 1..=4 {
        let result = run(tenants, &[&format!("seed={seed}")]);
        assert_eq!(result["suspects"], serde_json::json!([]), "seed {seed}");
    }
}

#[test]
fn racks_of_different_sizes_keep_their_own_nodes() {
    let racks = "node = { nic_bandwidth = '8Gbps', scale_up_bandwidth = '100GB/s' }
        fabric = { nodes = 7, scale_up_nodes = [3, 4] }
        workload = { size = '100MB', algorithm = 'ring' }";
    let time_s = |nodes: &str| seconds(racks, &[nodes]);
    assert_near(time_s("workload.nodes=3-6"), 1.5 * 100e6 / 100e9, 0.01);
    assert!(time_s("workload.nodes=0-3") > 50e-3);
    let short = call("show", racks, &["--nodes", "8"]);
    assert_fails(&short, 2, &["hold 7 nodes"]);
}
