//! Chakra traces, written here byte by byte.

mod profiles;

use crate::common::{assert_fails, assert_near, fabricsim, number};
use std::io::Write;
use std::process::Output;

const MEGABYTE: u64 = 1_000_000;

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(value, &mut bytes);
    bytes
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [varint(bytes.len() as u64), bytes.to_vec()].concat()
}

fn node(id: u64, kind: u64, after: &[u64], micros: u64, attributes: &[(&str, u64)]) -> Vec<u8> {
    let number = |field: u64, value: u64| [varint(field << 3), varint(value)].concat();
    let nested = |field: u64, bytes: &[u8]| [varint(field << 3 | 2), framed(bytes)].concat();
    let attributes = attributes.iter().flat_map(|(name, value)| {
        nested(
            10,
            &[nested(1, name.as_bytes()), number(9, *value)].concat(),
        )
    });
    let after: Vec<u8> = after.iter().copied().flat_map(varint).collect();
    framed(
        &[
            number(1, id),
            number(3, kind),
            nested(5, &after),
            number(7, micros),
            attributes.collect(),
        ]
        .concat(),
    )
}

fn compute(id: u64, after: &[u64], micros: u64) -> Vec<u8> {
    node(id, 4, after, micros, &[])
}

fn collective(id: u64, after: &[u64], kind: u64, group: u64) -> Vec<u8> {
    node(
        id,
        7,
        after,
        999_999,
        &[
            ("comm_type", kind),
            ("comm_size", MEGABYTE),
            ("pg_name", group),
        ],
    )
}

fn send(id: u64, after: &[u64], to: u64) -> Vec<u8> {
    node(
        id,
        5,
        after,
        0,
        &[("comm_dst", to), ("comm_size", MEGABYTE)],
    )
}

fn receive(id: u64, after: &[u64], from: u64) -> Vec<u8> {
    node(
        id,
        6,
        after,
        0,
        &[("comm_src", from), ("comm_size", MEGABYTE)],
    )
}

/// On links of a megabyte per millisecond. A rank without nodes has no file, and odd ranks are gzipped.
fn replay(ranks: &[Vec<Vec<u8>>]) -> Output {
    replay_with("run", ranks)
}

fn replay_with(command: &str, ranks: &[Vec<Vec<u8>>]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    for (rank, nodes) in ranks
        .iter()
        .enumerate()
        .filter(|(_, nodes)| !nodes.is_empty())
    {
        let bytes = [framed(&[]), nodes.concat()].concat();
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&bytes).unwrap();
        let (ending, bytes) = if rank % 2 == 1 {
            (".gz", packed.finish().unwrap())
        } else {
            ("", bytes)
        };
        std::fs::write(folder.path().join(format!("job.{rank}.et{ending}")), bytes).unwrap();
    }
    let scenario = "node = { nic_bandwidth = \"1GB/s\", gpu_flops = \"1 TFLOP/s\" }\nworkload = { kind = \"trace\", path = \"job\" }";
    std::fs::write(folder.path().join("s.toml"), scenario).unwrap();
    fabricsim(folder.path())
        .args([
            command,
            "s.toml",
            "--json",
            "--nodes",
            &ranks.len().to_string(),
        ])
        .output()
        .unwrap()
}

#[track_caller]
fn assert_takes(ranks: &[Vec<Vec<u8>>], millis: f64) {
    let output = replay(ranks);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_near(number(&result["time_s"]), millis / 1e3, 0.02);
}

#[test]
fn collectives_take_their_closed_forms() {
    for (kind, millis) in [
        (0, 1.5),
        (2, 3.0),
        (3, 3.0),
        (4, 0.75),
        (6, 0.75),
        (7, 0.75),
    ] {
        assert_takes(&vec![vec![collective(0, &[], kind, 0)]; 4], millis);
    }
    let in_pairs = [0, 0, 1, 1].map(|group| vec![collective(0, &[], 0, group)]);
    assert_takes(&in_pairs, 1.0);
}

#[test]
fn compute_is_serial_and_transfers_run_beside_it() {
    let launch = node(9, 7, &[], 10, &[("is_cpu_op", 1)]);
    assert_takes(
        &vec![
            vec![
                compute(0, &[], 2000),
                compute(1, &[], 2000),
                collective(2, &[0], 0, 0),
                launch
            ];
            2
        ],
        4.0,
    );
    for (receiver_busy, millis) in [(0, 4.0), (5000, 6.0)] {
        let receiver = vec![
            compute(7, &[4], 1000),
            receive(4, &[3], 0),
            compute(3, &[], receiver_busy),
        ];
        assert_takes(
            &[vec![compute(0, &[], 2000), send(1, &[0], 1)], receiver],
            millis,
        );
    }
}

#[test]
fn faults_in_a_trace_are_named() {
    let idle = || vec![compute(0, &[], 1)];
    assert_fails(
        &replay(&[idle(), vec![], idle()]),
        2,
        &["rank 1 is missing", "job.1.et"],
    );
    assert_fails(&replay(&[idle(), vec![]]), 2, &["rank 1 is missing"]);
    assert_fails(
        &replay(&[vec![send(5, &[], 1)], idle()]),
        2,
        &["node 5 of rank 0", "unmatched send"],
    );
    let cycle = vec![
        compute(0, &[1], 1),
        compute(1, &[2], 1),
        compute(2, &[1], 1),
    ];
    assert_fails(&replay(&[cycle]), 2, &["job.0.et", "cycle", "1 -> 2 -> 1"]);
    assert_fails(
        &replay(&[
            vec![collective(0, &[], 0, 0)],
            vec![collective(0, &[], 2, 0)],
        ]),
        2,
        &["unmatched"],
    );
    assert_fails(
        &replay(&[vec![compute(0, &[], 1)[..4].to_vec()]]),
        2,
        &["cut short"],
    );
    let deadlocked = [1, 0].map(|peer| vec![receive(0, &[], peer), send(1, &[0], peer)]);
    assert_fails(
        &replay(&deadlocked),
        3,
        &["deadlock", "rank 0 waits at node 0 for rank 1 to send"],
    );
}

#[test]
fn the_library_gives_once_a_warning_that_two_workloads_share() {
    let folder = tempfile::tempdir().unwrap();
    let unknown_kind = 99;
    let nodes = [compute(0, &[], 1), node(1, unknown_kind, &[], 0, &[])];
    let trace = [framed(&[]), nodes.concat()].concat();
    std::fs::write(folder.path().join("job.0.et"), trace).unwrap();
    let path = folder.path().join("s.toml");
    let scenario = "node.nic_bandwidth = '1GB/s'\nfabric.nodes = 2
        [[workload]]\nkind = 'trace'\npath = 'job'\nranks = '0'
        [[workload]]\nkind = 'trace'\npath = 'job'\nranks = '1'";
    std::fs::write(&path, scenario).unwrap();

    let outcome = fabricsim::Scenario::load(path).unwrap().simulate().unwrap();
    assert_eq!(outcome.warnings.len(), 1, "{:?}", outcome.warnings);
    assert_eq!(outcome.to_json().matches("unknown type 99").count(), 1);
}

fn kernel(id: u64, stream: u64, micros: u64) -> Vec<u8> {
    node(id, 4, &[], micros, &[("is_cpu_op", 0), ("stream", stream)])
}

fn all_reduce_on(id: u64, stream: u64) -> Vec<u8> {
    node(
        id,
        7,
        &[],
        0,
        &[
            ("comm_type", 0),
            ("comm_size", MEGABYTE),
            ("stream", stream),
        ],
    )
}

/// A node of metadata that lists one process group, named 1.
fn group(ranks: &str, size: u32) -> Vec<u8> {
    let text = format!(r#"['[{{"pg_name": "1", "ranks": {ranks}, "group_size": {size}}}]']"#);
    let inputs = [varint(1 << 3 | 2), framed(text.as_bytes())].concat();
    framed(&[vec![1 << 3, 99, 3 << 3, 1, 8 << 3 | 2], framed(&inputs)].concat())
}

#[test]
fn a_stream_runs_its_kernels_in_turn_and_a_capture_that_never_waits_is_pointed_out() {
    let rank = |stream| {
        vec![
            kernel(1, 7, 2000),
            all_reduce_on(2, stream),
            kernel(3, 7, 2000),
        ]
    };
    let warns = |stream| {
        let output = replay(&[rank(stream), rank(stream)]);
        String::from_utf8_lossy(&output.stderr).contains("waits for any collective")
    };
    assert_takes(&[rank(7), rank(7)], 5.0);
    assert_takes(&[rank(20), rank(20)], 4.0);
    assert!(warns(20) && !warns(7));
}

#[test]
fn the_metadata_gives_the_groups_and_the_number_of_ranks() {
    let member = |ranks| vec![group(ranks, 2), collective(0, &[], 0, 1)];
    assert_takes(&["[0, 1]", "[0, 1]", "[2, 3]", "[2, 3]"].map(member), 1.0);
    let alone = vec![group("[]", 8), collective(0, &[], 0, 1)];
    assert_fails(&replay(&[alone]), 2, &["8 ranks"]);
}

#[test]
fn a_count_of_operations_is_timed_by_the_gpu() {
    assert_takes(
        &[vec![node(1, 4, &[], 0, &[("num_ops", 3_000_000_000)])]],
        3.0,
    );
}

#[test]
fn the_critical_path_follows_a_send_from_rank_to_rank() {
    // Rank 1 waits for rank 0's two nodes and its send. Its own first node is hidden.
    let sender = vec![
        compute(0, &[], 2000),
        compute(1, &[], 1000),
        send(2, &[1], 1),
    ];
    let receiver = vec![
        compute(0, &[], 500),
        receive(1, &[], 0),
        compute(2, &[1], 4000),
    ];
    let output = replay_with("explain", &[sender, receiver]);
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let segments = result["critical_path"]["segments"].as_array().unwrap();
    let long = segments.iter().filter_map(|segment| {
        let millis = 1e3 * (number(&segment["end_s"]) - number(&segment["start_s"]));
        (millis > 0.1).then(|| format!("{} {} {millis:.0}", segment["kind"], segment["rank"]))
    });
    assert_eq!(
        long.collect::<Vec<_>>(),
        ["\"compute\" 0 3", "\"transfer\" 1 1", "\"compute\" 1 4"]
    );
}

/// A send or receive of a megabyte as Chakra's converter writes it: without a peer, but with the
/// inputs of the operator that launched it, and a control dependency on node 50.
fn converted(id: u64, kind: u64, after: &[u64], inputs: &str) -> Vec<u8> {
    let plain = node(
        id,
        kind,
        after,
        0,
        &[("comm_size", MEGABYTE), ("pg_name", 1)],
    );
    let inputs = [vec![1 << 3 | 2], framed(inputs.as_bytes())].concat();
    // The first byte of `plain` is its length.
    framed(&[&plain[1..], &[4 << 3, 50, 8 << 3 | 2], &framed(&inputs)].concat())
}

/// Node 50, with a name.
fn label(name: &str) -> Vec<u8> {
    framed(
        &[
            vec![1 << 3, 50, 3 << 3, 4, 2 << 3 | 2],
            framed(name.as_bytes()),
        ]
        .concat(),
    )
}

#[test]
fn the_converters_sends_find_their_peers() {
    const SEND: u64 = 5;
    const RECEIVE: u64 = 6;
    // Ranks 1 to 3 are members 0 to 2 of a group, and pass a megabyte along in 2 ms.
    let inputs = |peer: u32, call: &str| {
        format!("[[[7, 8, 0, 9, 4, 'cuda:0']], 3, ['1', 'pp'], {peer}, '{call}', [], []]")
    };
    let members = || group("[1, 2, 3]", 3);
    let pipeline = [
        vec![compute(0, &[], 1)],
        vec![
            members(),
            label("nccl:send 0->1"),
            converted(1, SEND, &[], "[]"),
        ],
        vec![
            members(),
            converted(1, RECEIVE, &[], &inputs(0, "recv")),
            converted(2, SEND, &[1], &inputs(2, "send")),
        ],
        vec![
            members(),
            label("nccl:recv 2<-1"),
            converted(1, RECEIVE, &[], "[]"),
        ],
    ];
    assert_takes(&pipeline, 2.0);

    let bare = |kind| vec![converted(1, kind, &[], "[]")];
    assert_takes(&[bare(SEND), bare(RECEIVE)], 1.0);
    let ambiguous = replay(&[bare(SEND), bare(RECEIVE), bare(RECEIVE)]);
    assert_fails(&ambiguous, 2, &["node 1 of rank 0", "comm_dst"]);
}
