//! iblinkinfo, Slurm's rings and tori, other simulators' fabrics and flow lists, and files in the
//! wrong place. Expected counts and times are derived by hand.

use super::import::{assert_busbw, counts, import, import_text};
use super::{fixture, with_files};
use crate::common::{assert_fails, assert_near, seconds};

const GIB: f64 = (1u64 << 30) as f64;

/// The time of one flow between two ranks.
fn flow_seconds(scenario: &str, from: usize, to: usize, bytes: u64) -> f64 {
    let flows = format!("workload.flows=[{{ from = {from}, to = {to}, size = {bytes} }}]");
    seconds(scenario, &["workload.kind=flows", &flows])
}

fn astra(topology: &str, counts: &str, bandwidth: &str) -> String {
    let latency = vec!["1000"; counts.split(',').count()].join(",");
    format!(
        "topology: [{topology}]\nnpus_count: [{counts}]\nbandwidth: [{bandwidth}]\nlatency: [{latency}]\n"
    )
}

#[test]
fn iblinkinfo_names_degraded_links_and_keeps_their_rates() {
    let whole = fixture("linkinfo.txt");
    let is_of_switch = |line: &&str| !line.starts_with("CA:") && !line.trim().starts_with("0x");
    let switches_only = whole
        .lines()
        .filter(is_of_switch)
        .collect::<Vec<_>>()
        .join("\n");
    let no_lids = regex::Regex::new(r"\d+( +\d+\[)")
        .unwrap()
        .replace_all(&whole, "0$1");
    for text in [
        &whole,
        &fixture("linkinfo-lines.txt"),
        &switches_only,
        &*no_lids,
    ] {
        let scenario = import_text(text, &[]);
        assert_eq!(counts(&scenario), [3, 3, 3, 2, 5]);
        for words in [
            "elk mlx5_0 port 1",
            "runs at 2X 53.125 Gbps but could run at 4X",
            "runs at 4X 25.78125 Gbps but could run at 53.125 Gbps",
            r#"["elk/nic0", "leaf-b"], bandwidth = "100Gbps""#,
            r#"["leaf-a", "leaf-b"], bandwidth = "100Gbps""#,
        ] {
            assert!(scenario.contains(words), "{words}\n{scenario}");
        }
        assert_busbw(&scenario, &["workload.nodes=0-1"], 25e9);
    }
}

#[test]
fn an_htsim_tree_has_its_bundles_and_latencies() {
    let scenario = import(&["pods.topo"], &[]);
    // 4 ToRs, 2 aggregation switches and a core; 8 + 4 * 2 + 2 cables.
    assert_eq!(counts(&scenario), [8, 8, 8, 7, 18]);
    // Between pods, a packet crosses two links of each tier, two ToRs and the core.
    let nanos = 2.0 * (100.0 + 200.0 + 300.0) + 2.0 * 40.0 + 600.0;
    assert_near(flow_seconds(&scenario, 0, 7, 1), nanos * 1e-9, 0.01);
    assert_near(flow_seconds(&scenario, 0, 1, 1), 240e-9, 0.01);
}

#[test]
fn astra_sims_bandwidth_is_in_gib_for_each_link() {
    for (topology, inventory) in [
        ("Ring", [5, 5, 5, 0, 5]),
        ("Switch", [5, 5, 5, 1, 5]),
        ("FullyConnected", [5, 5, 5, 0, 10]),
    ] {
        let scenario = import_text(&astra(topology, "5", "10"), &[]);
        assert_eq!(counts(&scenario), inventory);
        assert_near(flow_seconds(&scenario, 0, 1, 1 << 30), 0.1, 0.01);
    }
}

#[test]
fn astra_sims_first_dimension_is_the_node_unless_it_forwards() {
    let servers = import(&["astra.yml"], &[]);
    assert_eq!(counts(&servers), [3, 12, 12, 1, 12]);
    assert_near(flow_seconds(&servers, 0, 3, 1 << 30), 1.0 / 64.0, 0.01);
    assert_near(flow_seconds(&servers, 0, 4, 1 << 30), 1.0 / 8.0, 0.01);
    assert_near(flow_seconds(&servers, 0, 5, 1 << 30), 1.0 / 8.0, 0.01);

    let torus = import_text(&astra("Ring, Ring", "4, 3", "10, 10"), &[]);
    assert!(torus.contains("dimensions = [4, 3]"), "{torus}");
    // Unequal rings need a router for each NPU: 12 cables to routers, and 12 in each dimension.
    let unequal = import_text(&astra("Ring, Ring", "4, 3", "10, 2"), &[]);
    assert_eq!(counts(&unequal), [12, 12, 12, 12, 36]);
    assert_near(
        flow_seconds(&unequal, 0, 4, 1 << 28),
        f64::from(1 << 28) / (2.0 * GIB),
        0.01,
    );
    assert_near(flow_seconds(&unequal, 0, 6, 1), 3e-6, 0.01);
}

#[test]
fn slurms_rings_are_rings_and_jobs_run_on_the_largest() {
    for text in [
        "RingName=r Nodes=n[1-5] RingSize=5\nRingName=spare RingSize=0\n",
        "- topology: t\n  ring:\n    rings:\n      - ring: r\n        nodes: n[1-5]\n",
    ] {
        assert_eq!(counts(&import_text(text, &[])), [5, 5, 5, 0, 5]);
    }
    let two = import(&["rings.conf"], &["--nic-bandwidth", "80Gbps"]);
    assert!(two.contains("nodes = \"3-7\""), "{two}");
    assert_busbw(&two, &[], 10e9);
}

#[test]
fn a_torus_places_its_regions_with_x_varying_fastest() {
    let scenario = import(&["torus.yaml"], &[]);
    assert_eq!(counts(&scenario), [12, 12, 12, 0, 24]);
    assert!(
        scenario.contains(r#""w1", "w2", "e1", "e2", "w3""#),
        "{scenario}"
    );
    let printed =
        "TorusName=p Dims=4x3x1 Nodes=n[1-12]\n  TorusName=p PlacementDims=2x1x1(2) Anchors=6\n";
    assert_eq!(counts(&import_text(printed, &[])), [12, 12, 12, 0, 24]);
    // A fifth, empty column cuts the wrap-around cable of each of the three rows. Each router has
    // four cables to its NIC.
    let sparse = import_text(&fixture("torus.yaml").replace("x: 4", "x: 5"), &[]);
    assert_eq!(counts(&sparse), [12, 12, 12, 12, 24 - 3 + 12 * 4]);
}

#[test]
fn ns3_datacenters_headers_and_bare_rates_are_read() {
    let with_rates = fixture("tors.txt").replacen("2 5", "2 5 40000000000 80000000000", 1);
    for text in [fixture("tors.txt"), with_rates] {
        let scenario = import_text(&text, &["--gpus", "1"]);
        assert_eq!(counts(&scenario), [3, 3, 3, 3, 5]);
        assert_busbw(&scenario, &[], 1e9);
    }
}

#[test]
fn a_flow_list_starts_at_its_first_flow_and_follows_its_topologys_ids() {
    // The second flow starts 2 ms after the first, which has ended by then.
    let without_ports = fixture("flows.txt")
        .replace(" 100 ", " ")
        .replace(" 101 ", " ");
    for text in [fixture("flows.txt"), without_ports] {
        assert_near(
            seconds(&import_text(&text, &[]), &[]),
            2e-3 + 3e6 / 12.5e9,
            0.01,
        );
    }
    // Node 4 is the third host, and has 8 Gb/s.
    let scenario = import(&["flows.txt", "tors.txt"], &[]);
    assert!(scenario.contains("from = 0, to = 2"), "{scenario}");
    assert_near(seconds(&scenario, &[]), 2e-3 + 3e6 / 1e9, 0.01);
    let to_switch = fixture("flows.txt").replace("1 4", "1 5");
    let output = with_files("import", &[&to_switch, &fixture("tors.txt")], &[]);
    assert_fails(&output, 2, &["file0:3", "node 5 is a switch"]);
}

#[test]
fn a_matrix_takes_msg_with_or_without_a_number() {
    assert_near(
        seconds(&import(&["messages.cm"], &[]), &[]),
        5e6 / 12.5e9,
        0.01,
    );
    let on_tree = import(&["messages.cm", "pods.topo"], &[]);
    assert_near(seconds(&on_tree, &[]), 5e6 / 25e9, 0.03);
}

#[test]
fn a_wrong_value_is_refused_with_its_line() {
    for (name, old, new, words) in [
        ("linkinfo.txt", "53.125", "60", ["file0:2", "60 Gbps"]),
        ("linkinfo.txt", "4X )", "", ["file0:2", "cut off"]),
        (
            "linkinfo.txt",
            "CA: elk mlx5_0:",
            "",
            ["file0:2", "heading"],
        ),
        (
            "pods.topo",
            "Podsize 4",
            "Podsize 3",
            ["file0:2", "multiple of Podsize"],
        ),
        (
            "pods.topo",
            "Radix_Down 4",
            "Radix_Down 6",
            ["file0:15", "4 links"],
        ),
        (
            "pods.topo",
            "Radix_Up 1",
            "Radix_Up 1000000",
            ["file0:2", "limit"],
        ),
        ("pods.topo", "Bundle", "Bundel", ["file0:18", "Bundle"]),
        ("astra.yml", "4, 3", "4", ["file0:3", "each dimension"]),
        ("astra.yml", "4, 3", "4000, 3000", ["file0:3", "limit"]),
        ("astra.yml", "Switch", "Mesh", ["file0:2", "Mesh"]),
        ("astra.yml", "64.0", "0", ["file0:4", "bandwidth"]),
        ("rings.conf", "t[1-5]", "s[3-5]", ["file0:2", "s3"]),
        (
            "torus.yaml",
            "x: 2, y: 0",
            "x: 1, y: 0",
            ["file0:5", "one position"],
        ),
        ("torus.yaml", "x: 4", "x: 4000000", ["file0:5", "limit"]),
        ("flows.txt", "2\n", "3\n", ["file0:3", "cut off"]),
        ("flows.txt", "2\n", "", ["file0:1", "header"]),
        ("flows.txt", "2\n", "2000000\n", ["file0:1", "limit"]),
        ("flows.txt", "1 4", "4 4", ["file0:3", "itself"]),
        (
            "messages.cm",
            "2 start 0",
            "2 trigger 1",
            ["file0:5", "cycle"],
        ),
    ] {
        let text = fixture(name).replacen(old, new, 1);
        assert_fails(&with_files("import", &[&text], &[]), 2, &words);
    }
}

#[test]
fn a_file_of_another_kind_is_named_with_what_takes_it() {
    let two_formats = fixture("matrix.txt") + &fixture("linkinfo.txt");
    for (text, words) in [
        (&*fixture("mpirun.log"), ["nccl-tests log", "accept"]),
        (&fixture("old.log"), ["nccl-tests log", "accept"]),
        (
            "# was --num-layers 8\n[fabric]\nnodes = 2\n",
            ["scenario", "fabricsim run"],
        ),
        (
            r#"{"traceEvents": [{"name": "--num-layers"}]}"#,
            ["trace", "workload.path"],
        ),
        (
            r#"{"model_type": "llama"}"#,
            ["Hugging Face", "workload.model"],
        ),
        ("<algo name='ring'></algo>", ["MSCCL", "workload.schedule"]),
        (
            "100 0\n2000 50\n30000 100\n",
            ["flow sizes", "workload.sizes"],
        ),
        ("5\n0 1 2 3 4\n", ["trace list", "FLOW_FILE"]),
        (&two_formats, ["nvidia-smi", "iblinkinfo"]),
    ] {
        assert_fails(&with_files("import", &[text], &[]), 2, &words);
    }
}
