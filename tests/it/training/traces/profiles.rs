//! PyTorch profiler traces, on links of a megabyte per millisecond. Times are in microseconds.
//! A ring all-reduce of a megabyte on two ranks takes 1 ms, and so does a send of a megabyte.

use crate::common::{assert_fails, assert_near, fabricsim, number};
use serde_json::{Value, json};
use std::io::Write;
use std::process::Output;

const COMPUTE: u32 = 7;
const NCCL: u32 = 20;

fn event(category: &str, name: &str, start: u32, duration: u32, args: Value) -> Value {
    json!({ "ph": "X", "cat": category, "name": name, "tid": 1, "ts": start, "dur": duration, "args": args })
}

/// A kernel's correlation id is its start.
fn kernel(stream: u32, start: u32, duration: u32) -> Value {
    event(
        "kernel",
        "gemm",
        start,
        duration,
        json!({ "stream": stream, "correlation": start }),
    )
}

/// The metadata of a call on a megabyte.
fn metadata(call: &str) -> Value {
    json!({
        "Collective name": call, "In msg nelems": 250_000, "Out msg nelems": 250_000,
        "dtype": "Float", "Process Group Name": "0"
    })
}

fn with(mut args: Value, more: Value) -> Value {
    args.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    args
}

fn nccl(stream: u32, start: u32, duration: u32, args: Value) -> Value {
    let args = with(args, json!({ "stream": stream, "correlation": start }));
    event(
        "kernel",
        "ncclDevKernel_Generic(ncclDevComm*)",
        start,
        duration,
        args,
    )
}

fn all_reduce(stream: u32, start: u32, duration: u32) -> Value {
    nccl(stream, start, duration, metadata("allreduce"))
}

fn cuda(name: &str, at: u32, correlation: u32) -> Value {
    event(
        "cuda_runtime",
        name,
        at,
        1,
        json!({ "correlation": correlation }),
    )
}

fn launch(at: u32, kernel_start: u32) -> Value {
    cuda("cudaLaunchKernel", at, kernel_start)
}

fn profile(rank: usize, ranks: usize, events: &[Value]) -> String {
    json!({ "distributedInfo": { "rank": rank, "world_size": ranks }, "traceEvents": events })
        .to_string()
}

/// Writes the files to the folder `out`, packed if their names say so.
fn run_files(files: &[(String, String)], path: &str, nodes: usize) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("out")).unwrap();
    for (name, text) in files {
        let mut file = std::fs::File::create(folder.path().join("out").join(name)).unwrap();
        if name.ends_with(".gz") {
            let mut packed = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
            packed.write_all(text.as_bytes()).unwrap();
        } else {
            file.write_all(text.as_bytes()).unwrap();
        }
    }
    // Small packets keep the switch's store-and-forward time out of the answers.
    let scenario = format!(
        "node.nic_bandwidth = '1GB/s'\ntransport.mtu = 512\nfabric.nodes = {nodes}\nworkload = {{ kind = 'trace', path = '{path}' }}"
    );
    std::fs::write(folder.path().join("s.toml"), scenario).unwrap();
    fabricsim(folder.path())
        .args(["run", "s.toml", "--json"])
        .output()
        .unwrap()
}

fn replay(ranks: &[Vec<Value>]) -> Output {
    let file = |(rank, events): (usize, &Vec<Value>)| {
        (format!("t.{rank}.json"), profile(rank, ranks.len(), events))
    };
    run_files(
        &ranks.iter().enumerate().map(file).collect::<Vec<_>>(),
        "out",
        ranks.len(),
    )
}

fn on_two_ranks(events: &[Value]) -> Output {
    replay(&[events.to_vec(), events.to_vec()])
}

#[track_caller]
fn assert_takes(output: &Output, millis: f64) {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let result: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_near(number(&result["time_s"]), millis / 1e3, 0.02);
}

#[test]
fn sizes_follow_the_call_the_dtype_and_the_group() {
    // On four ranks, a ring moves 3/4 of the whole buffer, and an all-reduce does so twice.
    for (call, more, millis) in [
        ("allreduce", json!({}), 1.5),
        ("allreduce", json!({ "dtype": "BFloat16" }), 0.75),
        ("allreduce_coalesced", json!({ "dtype": "Long" }), 3.0),
        (
            "_allgather_base",
            json!({ "Out msg nelems": 1_000_000 }),
            3.0,
        ),
        (
            "_reduce_scatter_base",
            json!({ "Out msg nelems": 62_500 }),
            0.75,
        ),
        ("all_to_allv", json!({}), 0.75),
        (
            "allreduce",
            json!({ "Process Group Ranks": "[0, 1, ..., 3]" }),
            1.5,
        ),
    ] {
        let events = vec![nccl(NCCL, 0, 77_000, with(metadata(call), more))];
        assert_takes(&replay(&vec![events; 4]), millis);
    }
    let in_pairs = ["[0, 2]", "[1, 3]", "[0, 2]", "[1, 3]"].map(|ranks| {
        vec![nccl(
            NCCL,
            0,
            9,
            with(
                metadata("allreduce"),
                json!({ "Process Group Ranks": ranks }),
            ),
        )]
    });
    assert_takes(&replay(&in_pairs), 1.0);
}

#[test]
fn without_host_calls_an_idle_stream_has_waited() {
    let start = [kernel(COMPUTE, 0, 2000), all_reduce(NCCL, 2000, 100)];
    let waits = [kernel(COMPUTE, 2105, 3000)];
    assert_takes(
        &on_two_ranks(&[&start[..], &waits].concat()),
        2.0 + 1.0 + 3.0,
    );
    let overlaps = [kernel(COMPUTE, 2001, 200), kernel(COMPUTE, 2201, 2800)];
    assert_takes(&on_two_ranks(&[&start[..], &overlaps].concat()), 2.0 + 3.0);
}

#[test]
fn a_wait_of_the_host_exposes_a_collective_that_was_hidden_when_recorded() {
    let events = [
        launch(0, 100),
        launch(10, 2100),
        launch(20, 2101),
        launch(40, 2301),
        kernel(COMPUTE, 100, 2000),
        all_reduce(NCCL, 2100, 100),
        kernel(COMPUTE, 2101, 200),
        kernel(COMPUTE, 2301, 2800),
    ];
    let time_with = |more: &[Value]| on_two_ranks(&[&events[..], more].concat());
    assert_takes(&time_with(&[]), 5.0);
    let wait = cuda("cudaStreamWaitEvent", 30, 9);
    assert_takes(&time_with(std::slice::from_ref(&wait)), 2.0 + 1.0 + 2.8);

    // A recorded synchronization says which stream waits.
    for (stream, millis) in [(COMPUTE, 5.8), (99, 5.0)] {
        let args = json!({
            "correlation": 9, "stream": stream, "wait_on_stream": NCCL, "wait_on_cuda_event_record_corr_id": 8
        });
        let sync = event("cuda_sync", "Stream Wait Event", 30, 1, args);
        assert_takes(
            &time_with(&[cuda("cudaEventRecord", 15, 8), wait.clone(), sync]),
            millis,
        );
    }
}

#[test]
fn overlapping_kernels_count_once_and_a_late_launch_is_host_time() {
    let overlapping = vec![
        kernel(COMPUTE, 0, 3000),
        kernel(8, 1000, 500),
        kernel(8, 2500, 1500),
    ];
    assert_takes(&replay(&[overlapping]), 4.0);
    let late = vec![
        kernel(COMPUTE, 0, 1000),
        launch(2990, 3000),
        kernel(COMPUTE, 3000, 1000),
    ];
    assert_takes(&replay(&[late]), 4.0);
}

#[test]
fn sends_pass_along_a_pipeline() {
    let send = |start, to: u32| {
        nccl(
            NCCL,
            start,
            10,
            with(metadata("send"), json!({ "Dst Rank": to })),
        )
    };
    let receive = |end, from: u32| {
        nccl(
            NCCL,
            0,
            end,
            with(metadata("recv"), json!({ "Src Rank": from })),
        )
    };
    let stages = [
        vec![kernel(COMPUTE, 0, 2000), send(2000, 1)],
        vec![receive(2010, 0), kernel(COMPUTE, 2010, 2000), send(4010, 2)],
        vec![receive(4020, 1), kernel(COMPUTE, 4020, 2000)],
    ];
    assert_takes(&replay(&stages), 3.0 * 2.0 + 2.0 * 1.0);
}

#[test]
fn a_batch_takes_its_transfers_from_the_host_and_runs_them_together() {
    let record = |call, at| event("cpu_op", "record_param_comms", at, 2, metadata(call));
    let events = [
        record("recv", 0),
        record("send", 5),
        launch(10, 20),
        nccl(NCCL, 20, 50, json!({})),
    ];
    assert_takes(&on_two_ranks(&events), 1.0);
}

#[test]
fn an_old_trace_has_sizes_only_in_its_labels() {
    let shapes = json!({ "Input Dims": [[500, 1000]], "Input type": ["c10::Half"] });
    let events = [
        launch(10, 20),
        nccl(NCCL, 20, 50, json!({})),
        event("user_annotation", "nccl:all_reduce", 5, 10, shapes),
    ];
    let output = on_two_ranks(&events);
    assert_takes(&output, 1.0);
    assert!(String::from_utf8_lossy(&output.stderr).contains("replayed across all ranks"));
    assert_fails(
        &on_two_ranks(&events[..2]),
        2,
        &["t.0.json", "event 1", "record_shapes=True"],
    );
}

#[test]
fn a_kernel_launched_before_profiling_began_is_left_out() {
    let step = [launch(10, 60), all_reduce(NCCL, 60, 5)];
    let lagging = [&step[..], &[nccl(NCCL, 5, 55, json!({}))]].concat();
    let output = replay(&[lagging, step.to_vec()]);
    assert_takes(&output, 1.0);
    assert!(String::from_utf8_lossy(&output.stderr).contains("before profiling began"));
}

#[test]
fn statistics_that_are_not_finite_do_no_harm() {
    let text = profile(0, 1, &[kernel(COMPUTE, 0, 2000)])
        .replace("\"stream\"", "\"warps per SM\": inf, \"stream\"");
    assert_takes(&run_files(&[("a.json".to_owned(), text)], "out", 1), 2.0);
}

#[test]
fn files_are_found_by_folder_prefix_or_one_name() {
    let events = [all_reduce(NCCL, 0, 5)];
    for (names, prefix) in [
        (
            [
                "pear_81.1700000000123456789.pt.trace.json",
                "fig_7.1700000000123456001.pt.trace.json.gz",
            ],
            "",
        ),
        (["rank0_trace.json", "rank1_trace.json"], "rank"),
        (["job.0.json.gz", "job.1.json"], "job"),
    ] {
        let mut files = vec![(
            "config.json".to_owned(),
            "{\"model_type\": \"gpt2\"}".to_owned(),
        )];
        files.extend((0..2).map(|rank| (names[rank].to_owned(), profile(rank, 2, &events))));
        for path in [prefix, names[1]] {
            assert_takes(&run_files(&files, &format!("out/{path}"), 2), 1.0);
        }
    }
}

#[test]
fn faults_are_named() {
    let of_rank = |rank| profile(rank, 2, &[all_reduce(NCCL, 0, 5)]);
    for (second, words) in [
        (of_rank(0), ["b.json", "second trace of rank 0"]),
        (of_rank(2), ["b.json", "rank 1 is missing"]),
        (of_rank(1)[..90].to_owned(), ["b.json", "cut off"]),
        (
            of_rank(1).replace("Float", "Octal"),
            ["b.json", "dtype `Octal`"],
        ),
        (
            of_rank(1).replace("250000", "-1"),
            ["b.json", "In msg nelems"],
        ),
        (
            of_rank(1).replace("\"dur\":5", "\"dur\":-5"),
            ["b.json", "`dur`"],
        ),
        (
            of_rank(1).replace("allreduce", "broadcast"),
            ["unmatched", "same steps"],
        ),
        (profile(1, 2, &[]), ["b.json", "ProfilerActivity.CUDA"]),
        ("{}".to_owned(), ["2 ranks", "end with rank 0"]),
    ] {
        let files = [
            ("a.json".to_owned(), of_rank(0)),
            ("b.json".to_owned(), second),
        ];
        assert_fails(&run_files(&files, "out", 2), 2, &words);
    }
    assert_fails(&run_files(&[], "out/job", 2), 2, &["no trace at out/job"]);
}

#[test]
fn a_file_of_another_kind_is_called_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        (
            "a PyTorch profiler trace",
            profile(0, 1, &[kernel(COMPUTE, 0, 5)]),
        ),
        (
            "an nccl-tests log",
            "# size count type time algbw busbw #wrong\n8 2 float 9.0 0.00 0.00 0".to_owned(),
        ),
        (
            "a perftest report or a list of measured delays",
            "64 bytes from b: icmp_seq=1 ttl=64 time=0.03 ms".to_owned(),
        ),
        (
            "a fabricsim scenario",
            "node.nic_bandwidth = '1GB/s'".to_owned(),
        ),
        (
            "a Slurm topology.conf",
            "SwitchName=leaf Nodes=n[1-4]".to_owned(),
        ),
    ];
    // Each command reads the file at the same index.
    let commands = [
        "run dgx-h100 --set workload={kind='trace',path='given'}",
        "accept dgx-h100 given",
        "run dgx-h100 --set impairment.jitter={distribution='empirical',file='given'}",
        "run given",
    ];
    for (own, (kind, text)) in files.iter().enumerate() {
        std::fs::write(folder.path().join("given"), text).unwrap();
        for (_, command) in commands
            .iter()
            .enumerate()
            .filter(|&(index, _)| index != own)
        {
            let output = fabricsim(folder.path())
                .args(command.split(' '))
                .output()
                .unwrap();
            assert_fails(&output, 2, &[&format!("given: looks like {kind}")]);
        }
    }
}
