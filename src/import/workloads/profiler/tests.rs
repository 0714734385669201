//! Seeded mutations of a sound trace give a trace or an error, never a panic.

use crate::fuzzing;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use regex::Regex;

/// `RANK` and `PEER` are filled in.
const SAMPLE: &str = r#"{"distributedInfo": {"rank": RANK, "world_size": 2, "pg_config": [{"pg_name": "1", "ranks": [0, 1]}]}, "traceEvents": [
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "tid": 1, "ts": 1, "dur": 1, "args": {"correlation": 1}},
{"ph": "X", "cat": "kernel", "name": "gemm", "ts": 5.5, "dur": 20, "args": {"device": 0, "stream": 7, "correlation": 1}},
{"ph": "X", "cat": "user_annotation", "name": "nccl:all_reduce", "tid": 1, "ts": 3, "dur": 3, "args": {"Input Dims": [[4, 8]], "Input type": ["float"]}},
{"ph": "X", "cat": "cuda_driver", "name": "cuLaunchKernelEx", "tid": 1, "ts": 4, "dur": 1, "args": {"correlation": 2}},
{"ph": "X", "cat": "kernel", "name": "ncclKernel_AllReduce", "ts": 26, "dur": 9, "args": {"device": 0, "stream": 20, "correlation": 2}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaEventRecord", "tid": 1, "ts": 7, "dur": 1, "args": {"correlation": 3}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaStreamWaitEvent", "tid": 1, "ts": 8, "dur": 1, "args": {"correlation": 4}},
{"ph": "X", "cat": "cuda_sync", "name": "Stream Wait Event", "ts": 8, "dur": 1, "args": {"correlation": 4, "stream": 7, "wait_on_stream": 20, "wait_on_cuda_event_record_corr_id": 3}},
{"ph": "X", "cat": "cpu_op", "name": "record_param_comms", "tid": 1, "ts": 40, "dur": 1, "args": {"Collective name": "send", "In msg nelems": 8, "dtype": "Half", "Dst Rank": PEER, "Process Group Name": "1"}},
{"ph": "X", "cat": "cpu_op", "name": "record_param_comms", "tid": 1, "ts": 42, "dur": 1, "args": {"Collective name": "recv", "Out msg nelems": 8, "dtype": "Half", "Process Group Name": "1"}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "tid": 1, "ts": 45, "dur": 1, "args": {"correlation": 5}},
{"ph": "X", "cat": "kernel", "name": "ncclDevKernel_SendRecv", "ts": 50, "dur": 9, "args": {"stream": 24, "correlation": 5}},
{"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy", "ts": 20, "dur": 45, "args": {"stream": 8}},
{"ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllGather", "ts": 70, "dur": 9, "args": {"stream": 7, "Collective name": "_allgather_base", "In msg nelems": 8, "Out msg nelems": 16, "dtype": "Float", "Process Group Name": "2", "Process Group Ranks": "[0, 1]"}},
{"ph": "M"}]}
"#;

const SPLINTERS: [&str; 16] = [
    "",
    "0",
    "1",
    "-1",
    "4294967295",
    "9223372036854775807",
    "7999999999999999",
    "1e999",
    "0.0004",
    "null",
    "[]",
    "{}",
    "\"scatter\"",
    "\"barrier\"",
    "\"[0, 4294967295]\"",
    "\"é\"",
];

fn mutate(text: &mut String, token: &Regex, random: &mut Random) {
    if random.random_ratio(1, 4) {
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        let [from, to] = [(); 2].map(|()| random.random_range(0..lines.len()));
        match random.random_range(0..3) {
            0 => lines.swap(from, to),
            1 => lines.insert(to, lines[from]),
            _ => lines[from] = "\n",
        }
        *text = lines.concat();
        return;
    }
    let tokens: Vec<_> = token.find_iter(text).collect();
    let range = tokens.choose(random).unwrap().range();
    let replacement = if random.random_bool(0.5) {
        SPLINTERS.choose(random).unwrap()
    } else {
        tokens.choose(random).unwrap().as_str()
    }
    .to_owned();
    text.replace_range(range, &replacement);
}

/// Search longer with `FABRICSIM_DAMAGE=100000 cargo test --lib mutated_profiles`.
#[test]
fn mutated_profiles_never_panic() {
    let cases: u64 = std::env::var("FABRICSIM_DAMAGE").map_or(500, |count| count.parse().unwrap());
    let of_rank = |rank, peer| SAMPLE.replace("RANK", rank).replace("PEER", peer);
    let sound = format!("{}\x0c{}", of_rank("0", "1"), of_rank("1", "0"));
    assert!(fuzzing::profile(sound.as_bytes()).is_some());
    let token = Regex::new(r#""[^"\n]*"|[0-9.]+"#).unwrap();
    let mut accepted = 0;
    for seed in 0..cases {
        let mut random = Random::seed_from_u64(seed);
        let mut text = sound.clone();
        for _ in 0..=seed % 4 {
            mutate(&mut text, &token, &mut random);
        }
        accepted += u64::from(fuzzing::profile(text.as_bytes()).is_some());
    }
    // The mutations must reach past the JSON parser.
    assert!(accepted > cases / 20, "{accepted} of {cases}");
}
