//! Each format gives the cluster that its file describes. Expected rates are those of the slowest link, by hand.

use super::{fixture, printed, with_files};
use crate::common::{ask, assert_fails, assert_near, number, run};

const GB: f64 = 1e9;
/// Leaves the links' rates, less InfiniBand's 26 bytes of headers in 4,122.
const IDEAL: [&str; 5] = [
    "library.model=textbook",
    "tuning.nic_efficiency=1",
    "tuning.scale_up_efficiency=1",
    "tuning.pcie_efficiency=1",
    "workload.algorithm=ring",
];

#[track_caller]
pub(super) fn import(files: &[&str], args: &[&str]) -> String {
    let texts: Vec<String> = files.iter().map(|name| fixture(name)).collect();
    printed(with_files(
        "import",
        &texts.iter().map(String::as_str).collect::<Vec<_>>(),
        args,
    ))
}

#[track_caller]
pub(super) fn import_text(text: &str, args: &[&str]) -> String {
    printed(with_files("import", &[text], args))
}

/// Nodes, GPUs, NICs, switches and links.
#[track_caller]
pub(super) fn counts(scenario: &str) -> [u64; 5] {
    let shown = ask("show", scenario, &[]);
    assert_eq!(shown["warnings"], serde_json::json!([]), "{scenario}");
    ["nodes", "gpus", "nics", "switches", "links"]
        .map(|key| shown["inventory"][key].as_u64().unwrap())
}

#[track_caller]
pub(super) fn assert_busbw(scenario: &str, settings: &[&str], want: f64) {
    assert_near(
        number(&run(scenario, &[&IDEAL, settings].concat())["busbw_bytes_per_s"]),
        want,
        0.02,
    );
}

#[test]
fn an_xml_dump_counts_its_own_nvlinks_and_leaves_out_the_management_nic() {
    let scenario = import(&["node.xml"], &[]);
    assert_eq!(counts(&scenario)[..3], [1, 4, 2]);
    assert_busbw(&scenario, &[], 8.0 * 25.0 * GB);
    assert_busbw(&scenario, &["fabric.nodes=3"], 2.0 * 12.5 * GB);
    assert!(scenario.contains("left out eth0"));
}

#[test]
fn a_narrow_slot_in_the_xml_limits_its_nic() {
    let wide = r#"class="0x020700" link_speed="16.0 GT/s PCIe" link_width="16""#;
    let narrow = fixture("node.xml").replace(
        wide,
        r#"class="0x020700" link_speed="8 GT/s" link_width="4""#,
    );
    assert_busbw(
        &import_text(&narrow, &[]),
        &["fabric.nodes=2"],
        2.0 * 15.75 / 4.0 * GB,
    );
}

#[test]
fn peers_listed_behind_a_switch_do_not_multiply_the_links() {
    let xml = fixture("node.xml")
        .replace("0000:a0:00.0", "0000:11:00.0")
        .replace("0000:a1:00.0", "0000:21:00.0");
    assert!(import_text(&xml, &[]).contains("scale_up_bandwidth = \"100GB/s\""));
}

#[test]
fn a_hint_file_goes_by_pci_class_and_one_without_classes_is_refused() {
    let hint = |class: &str| {
        let device = |id: u32| {
            format!(
                "<pci busid=\"0000:0{id}:00.0\" {class} link_speed=\"16 GT/s\" link_width=\"16\"/>"
            )
        };
        format!(
            "<!-- a hint -->\n<system version=\"1\"><cpu numaid=\"0\">{}{}</cpu></system>",
            device(1),
            device(2)
        )
    };
    let scenario = import_text(&hint("class=\"0x030200\""), &[]);
    assert_eq!(counts(&scenario)[..3], [1, 2, 0]);
    assert!(scenario.contains("assumed: the a100 preset's links between GPUs"));
    assert_fails(
        &with_files("import", &[&hint("")], &[]),
        2,
        &["file0:2", "cannot tell"],
    );
}

#[test]
fn a_matrix_gives_each_gpu_its_nearest_nic() {
    let scenario = import(&["matrix.txt"], &["--nic-bandwidth", "100Gbps"]);
    assert_eq!(counts(&scenario)[..3], [1, 4, 3]);
    assert_busbw(&scenario, &[], 12.0 * 25.0 * GB);
    let flow = [
        "fabric.nodes=2",
        "workload.kind=flows",
        "workload.flows=[{ from = 0, to = 6 }]",
    ];
    let result = run(&scenario, &flow);
    let busy = result["links"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|link| number(&link["bytes"]) > 0.0);
    let links: Vec<_> = busy.map(|link| &link["name"]).collect();
    let uses = |prefix: &str| {
        links
            .iter()
            .any(|name| name.as_str().unwrap().starts_with(prefix))
    };
    assert!(
        uses("node0/nic1->") && !uses("node0/nic0->") && !uses("node0/nic2->"),
        "{links:?}"
    );
}

#[test]
fn a_uniform_matrix_is_a_mesh_unless_the_gpu_has_too_few_links_for_that() {
    let matrix = fixture("matrix.txt").replace("NV12", "NV6");
    assert_busbw(&import_text(&matrix, &[]), &[], 18.0 * 25.0 * GB);
    assert_busbw(
        &import_text(&matrix, &["--gpu", "v100"]),
        &[],
        6.0 * 25.0 * GB,
    );
}

#[test]
fn a_slurm_tree_keeps_host_names_for_selectors() {
    let scenario = import(&["topology.conf"], &["--nic-bandwidth", "200Gbps"]);
    assert_eq!(counts(&scenario), [8, 8, 8, 3, 16]);
    assert_busbw(&scenario, &[], 25.0 * GB);
    assert_busbw(
        &scenario,
        &["impairment.on=gpu09", "impairment.bandwidth_share=40%"],
        10.0 * GB,
    );
}

#[test]
fn a_node_file_and_a_tree_combine() {
    let scenario = import(&["topology.conf", "node.xml"], &["--oversubscription", "8"]);
    assert_eq!(counts(&scenario), [8, 32, 16, 3, 18]);
    // Both rings leave a rack by its one uplink.
    assert_busbw(&scenario, &[], 12.5 * GB);
}

#[test]
fn jobs_stay_on_the_largest_of_several_networks() {
    let scenario = import_text(
        "SwitchName=a Nodes=x[1-2]\nSwitchName=b Nodes=y[1-3],x2\n",
        &[],
    );
    assert_eq!(counts(&scenario), [5, 5, 5, 2, 5]);
    assert!(
        scenario.contains("nodes = \"2-4\"") && scenario.contains("several switches: x2"),
        "{scenario}"
    );
    assert_busbw(&scenario, &[], 50.0 * GB);
}

#[test]
fn blocks_and_scontrol_output_are_read() {
    let blocks = "BlockName=a Nodes=n[1-4]\nBlockName=b Nodes=n[5-8]\nBlockSizes=4,8\n";
    let scontrol = "SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-8] Switches=a,b\n\
        SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-4]\nSwitchName=b Level=0 LinkSpeed=1 Nodes=n[5-8]\n";
    assert_eq!(
        [blocks, scontrol].map(|text| counts(&import_text(text, &[]))),
        [[8, 8, 8, 3, 16]; 2]
    );
}

#[test]
fn a_subnet_groups_adapters_by_host_and_keeps_them_on_their_rails() {
    let scenario = import(&["subnet.txt"], &[]);
    assert_eq!(counts(&scenario), [3, 3, 5, 2, 7]);
    assert!(scenario.contains(r#"["cat/nic1", "leaf-b"]"#), "{scenario}");
    // The host that lacks a NIC is left out of the job, and would halve it.
    assert_busbw(&scenario, &[], 25.0 * GB);
    assert_busbw(&scenario, &["workload.nodes=0-2"], 12.5 * GB);
    assert_eq!(
        counts(&import(&["subnet.txt"], &["--hca", "mlx5_2"]))[..3],
        [2, 2, 2]
    );
}

#[test]
fn a_subnet_meets_a_node_file_by_adapter_name() {
    let matrix = fixture("matrix.txt")
        .replace("mlx5_2", "mlx5_1")
        .replace("mlx5_11", "mlx5_2");
    let scenario = printed(with_files(
        "import",
        &[&matrix, &fixture("subnet.txt")],
        &[],
    ));
    assert!(
        scenario.contains(r#"["ant/nic2", "leaf-a"]"#)
            && scenario.contains(r#"["ant/nic1", "leaf-b"]"#)
    );
    assert_busbw(&import(&["node.xml", "subnet.txt"], &[]), &[], 25.0 * GB);
}

#[test]
fn the_port_list_keeps_a_narrow_link_and_says_so() {
    let scenario = import(&["ports.txt"], &[]);
    assert_eq!(counts(&scenario), [2, 2, 2, 1, 2]);
    assert!(scenario.contains("slower than the usual 200 Gb/s"));
    assert_busbw(&scenario, &[], 12.5 * GB);
}

#[test]
fn simulators_topologies_run_at_their_own_rates() {
    let simai = import(&["simai.txt"], &[]);
    let hpcc = import(&["hpcc.txt"], &[]);
    assert_eq!(
        [counts(&simai), counts(&hpcc)],
        [[2, 4, 4, 1, 4], [3, 3, 3, 2, 4]]
    );
    assert_busbw(&simai, &[], 25.0 * GB);
    assert_busbw(&simai, &["workload.nodes=0"], 300.0 * GB);
    assert_busbw(&hpcc, &[], 5.0 * GB);
    let ring = "4 0 4\n\n0 2 8Gbps 1us 0\n2 1 8Gbps 1us 0\n1 3 8Gbps 1us 0\n3 0 8Gbps 1us 0\n0 1 8Gbps 1us 0\nprose\n";
    let ring = import_text(ring, &[]);
    assert!(
        ring.contains(r#""host0", "host2", "host1", "host3""#)
            && ring.contains("line 7 on are ignored"),
        "{ring}"
    );
}

#[test]
fn an_error_rate_becomes_loss_on_its_link() {
    let scenario = import_text(
        &fixture("hpcc.txt").replace("0.002ms 0.000000", "0.002ms 0.001"),
        &[],
    );
    // Two of the ring's three connections cross that link, each with 4/3 of the size.
    let packets = 2.0 * 4.0 / 3.0 * f64::from(1 << 30) / 4096.0;
    assert_near(
        number(&run(&scenario, &[])["counters"]["link_losses"]),
        packets * 0.001,
        0.15,
    );
}

#[test]
fn a_malformed_file_is_refused_with_its_line() {
    let cut = |name: &str, lines: usize| {
        fixture(name)
            .lines()
            .take(lines)
            .map(|line| format!("{line}\n"))
            .collect()
    };
    let cases: [(String, &[&str]); 13] = [
        (cut("node.xml", 12), &["file0:12", "cut off"]),
        (cut("matrix.txt", 4), &["file0:5", "GPU3"]),
        (
            fixture("matrix.txt").replacen("PXB", "PIX", 1),
            &["file0:7", "other way round"],
        ),
        (cut("topology.conf", 3), &["file0:2", "rack.2"]),
        (cut("subnet.txt", 27), &["file0:", "no record"]),
        (cut("hpcc.txt", 5), &["file0:5", "link 4 of the 4"]),
        (
            fixture("simai.txt").replacen("7 2", "7 2 9", 1),
            &["file0:1", "header"],
        ),
        (
            fixture("hpcc.txt").replace("3 4 ", "3 9 "),
            &["file0:5", "no node 9"],
        ),
        (
            "SwitchName=a Switches=b\nSwitchName=b Switches=a Nodes=n\n".into(),
            &["file0:", "below itself"],
        ),
        (
            "SwitchName=s Nodes=n[1-9999999999]\n".into(),
            &["file0:1", "limit"],
        ),
        ("SwitchName=s Nodes=n[1-4\n".into(), &["file0:1", "closing"]),
        (
            format!("<system>{}", "<pci>".repeat(100_000)),
            &["file0:1", "nested"],
        ),
        ("hello\n".into(), &["file0", "no known format"]),
    ];
    for (text, words) in cases {
        assert_fails(&with_files("import", &[&text], &[]), 2, words);
    }
}

#[test]
fn two_node_files_and_flags_that_do_nothing_are_refused() {
    let xml = fixture("node.xml");
    let matrix = fixture("matrix.txt");
    assert_fails(
        &with_files("import", &[&xml, &matrix], &[]),
        2,
        &["file1", "second time"],
    );
    assert_fails(
        &with_files("import", &[&xml], &["--gpus", "8"]),
        2,
        &["--gpus"],
    );
    assert_fails(
        &with_files("import", &[&xml], &["--hca", "mlx5_7"]),
        2,
        &["mlx5_7", "mlx5_10"],
    );
}

#[test]
fn awkward_names_stay_names() {
    let scenario = import_text(
        "SwitchName=n\"1 Nodes=a\\b,c/nic0,n\"1\nSwitchName=node0 Switches=n\"1\n",
        &[],
    );
    assert_eq!(counts(&scenario)[..4], [3, 3, 3, 2]);
}

#[test]
fn slurms_yaml_gives_its_default_topology() {
    let yaml = "---
- topology: other
  block:
    blocks: [{ block: b1, nodes: 'n[1-2]' }]
- topology: main
  cluster_default: true
  tree:
    switches:
      - { switch: top, children: 's[1-2]' }
      - { switch: s1, nodes: 'n[1-3]' }
      - { switch: s2, nodes: 'n[4-7]' }
";
    for text in [yaml.to_owned(), format!("```yaml\n{yaml}```\n")] {
        let inventory = &ask("show", &import_text(&text, &[]), &[])["inventory"];
        assert_eq!(inventory["nodes"], 7);
        assert_eq!(inventory["switches"], 3);
    }
}

#[test]
fn hosts_named_by_a_feature_are_refused_with_the_command_that_lists_them() {
    let conf = "SwitchName=s1 Nodes=feature{rack1}\n";
    assert_fails(&with_files("import", &[conf], &[]), 2, &["scontrol"]);
}

#[test]
fn far_nics_carry_nothing_when_near_ones_exist() {
    let matrix = "     GPU0 GPU1 NIC0 NIC1 NIC2 CPU Affinity
GPU0  X   NV12 PXB  SYS  SYS  0-31
GPU1 NV12  X   SYS  PXB  SYS  0-31
NIC0 PXB  SYS   X   SYS  SYS
NIC1 SYS  PXB  SYS   X   SYS
NIC2 SYS  SYS  SYS  SYS   X
";
    let scenario = import_text(matrix, &["--gpu", "a100", "--nic-bandwidth", "100Gbps"]);
    let settings = [&IDEAL[..], &["fabric.nodes=4", "workload.size=4GiB"]].concat();
    let busbw = number(&run(&scenario, &settings)["busbw_bytes_per_s"]);
    assert_near(busbw, 2.0 * 12.5 * GB, 0.02);
}

#[test]
fn blocks_of_rack_scale_gpus_are_nvlink_domains_of_their_own_sizes() {
    let blocks = "BlockName=a Nodes=n[1-17]\nBlockName=b Nodes=n[19-36]\n";
    let domains = |gpu: &str| {
        let scenario = import_text(blocks, &["--gpu", gpu]);
        ask("show", &scenario, &[])["settings"]["fabric"]["scale_up_nodes"].clone()
    };
    assert_eq!(domains("gb200"), serde_json::json!([17, 18]));
    assert_eq!(domains("h100"), 1);
}
