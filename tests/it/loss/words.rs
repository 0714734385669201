//! Bit error rates, NCCL's variables, and jitter from measurements.

use super::{CABLE, LEVELS, SILENCE};
use crate::common::chunks::{run, seconds};
use crate::common::*;

const SERVERS: &str = "include = 'dgx-a100'\nfabric.nodes = 2\nworkload.size = '8MiB'";

#[test]
fn a_bit_error_loses_its_packet_header_and_all() {
    for level in LEVELS {
        let settings = [
            level,
            "impairment.bit_error_rate=1e-7",
            "transport.header=1024",
            "repeats=20",
        ];
        let losses = number(&run(CABLE, &settings)["counters"]["link_losses"]);
        assert_near(losses, 250e6 * 8.0 * 1e-7, 0.06);
    }
}

#[test]
fn nccl_ib_timeout_is_the_timeout_or_its_ceiling() {
    // 4.096 us × 2^13 is 33.55 ms.
    let variable = "library.env.NCCL_IB_TIMEOUT=13";
    assert_near(seconds(SILENCE, &[variable]), 33.55e-3, 1e-3);
    // 2^10 makes a ceiling of 4.194 ms, so resends go at 1, 3 and 7 ms, and then at that interval.
    let backing_off = ["transport.max_timeout=1s", "library.env.NCCL_IB_TIMEOUT=10"];
    assert_near(seconds(SILENCE, &backing_off), 7e-3 + 4.0 * 4.194e-3, 1e-3);
}

#[test]
fn variables_act_as_their_keys_do() {
    let pairs = [
        ("NCCL_ALGO='^Tree'", "workload.algorithm=ring"),
        ("NCCL_PROTO=LL", "library.protocol=LL"),
    ];
    for (variable, key) in pairs {
        let time_s = seconds(SERVERS, &[&format!("library.env.{variable}")]);
        assert_eq!(time_s, seconds(SERVERS, &[key]), "{variable}");
        assert_ne!(time_s, seconds(SERVERS, &[]), "{variable}");
    }
}

#[test]
fn an_unknown_variable_earns_a_warning_and_a_bad_value_an_error() {
    let result = ask("run", SERVERS, &["--set", "library.env.NCCL_IB_TIMOUT=20"]);
    assert!(result["warnings"].to_string().contains("NCCL_IB_TIMEOUT"));
    let output = call(
        "run",
        SERVERS,
        &["--set", "library.env.NCCL_IB_TIMEOUT=soon"],
    );
    assert_fails(&output, 2, &["NCCL_IB_TIMEOUT", "soon"]);
}

#[test]
fn jitter_comes_from_a_ping_beside_the_scenario() {
    let folder = tempfile::tempdir().unwrap();
    let site = folder.path().join("site");
    std::fs::create_dir(&site).unwrap();
    let replies = ["0.100", "0.300"]
        .map(|time| format!("64 bytes from 10.0.0.2: icmp_seq=1 ttl=64 time={time} ms\r\n"));
    std::fs::write(site.join("ping.txt"), replies.concat()).unwrap();
    let scenario = "node.nic_bandwidth = '100Gbps'\nfabric.nodes = 2\nrepeats = 2000
        impairment = { on = 'ingress', jitter = { distribution = 'empirical', file = 'ping.txt' } }
        workload = { kind = 'flows', flows = [{ from = 0, to = 1, size = 1 }] }";
    std::fs::write(site.join("job.toml"), scenario).unwrap();
    let run = || {
        let mut command = fabricsim(folder.path());
        command.args(["run", "site/job.toml", "--json"]);
        command.output().unwrap()
    };
    let result: serde_json::Value = serde_json::from_slice(&run().stdout).unwrap();
    // Half of the replies took 200 us more, of which half falls on one way.
    assert_near(number(&result["time_s"]), 50e-6, 0.06);

    std::fs::write(site.join("ping.txt"), "no route to host").unwrap();
    assert_fails(&run(), 2, &["ping.txt", "ib_write_lat"]);
}
