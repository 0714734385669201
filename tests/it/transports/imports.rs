use crate::common::{assert_fails, assert_near, call, fabricsim, number, seconds};
use std::process::Output;

const MATRIX: &str = "Nodes 4\nConnections 3\nTriggers 1
0->1 start 0 size 1000000 recv_done_trigger 1
2->3 start 0 size 2000000 recv_done_trigger 1
1->2 trigger 1 size 3000000
trigger id 1 barrier count 2\n";

#[test]
fn a_matrix_keeps_its_triggers() {
    let output = call("import", MATRIX, &["--nic-bandwidth", "100Gbps"]);
    let scenario = String::from_utf8(output.stdout).unwrap();
    assert_near(seconds(&scenario, &[]), 5e6 / 12.5e9, 0.01);
}

#[test]
fn a_damaged_matrix_is_refused_with_its_line() {
    let cut = MATRIX.replace("Connections 3", "Connections 4");
    assert_fails(&call("import", &cut, &[]), 2, &["cut off"]);
    let unfired = MATRIX.replace("count 2", "count 3");
    assert_fails(&call("import", &unfired, &[]), 2, &[":6", "trigger 1"]);
}

/// A ring all-gather on four GPUs, each of which takes the steps of these kinds.
fn ring(kinds: [&str; 4]) -> String {
    let mut xml = "<algo coll='allgather' ngpus='4' nchunksperloop='4' inplace='1'>\n".to_owned();
    for gpu in 0..4 {
        let [next, previous] = [(gpu + 1) % 4, (gpu + 3) % 4];
        xml += &format!("<gpu id='{gpu}'><tb id='0' send='{next}' recv='{previous}' chan='0'>\n");
        for (step, kind) in kinds.iter().enumerate() {
            let chunk = (gpu + 4 - step) % 4;
            xml += &format!(
                "<step s='{step}' type='{kind}' srcbuf='o' srcoff='{chunk}' dstbuf='o' \
                 dstoff='{chunk}' cnt='1' depid='-1' deps='-1'/>\n"
            );
        }
        xml += "</tb></gpu>\n";
    }
    xml + "</algo>"
}

fn follow(xml: &str, level: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "node.nic_bandwidth = '400Gbps'\nfabric.nodes = 4
        workload = { op = 'all-gather', size = '20MB', schedule = 'ring.xml' }";
    std::fs::write(folder.path().join("s.toml"), scenario).unwrap();
    std::fs::write(folder.path().join("ring.xml"), xml).unwrap();
    let arguments = ["run", "s.toml", "--json", "--level", level];
    fabricsim(folder.path()).args(arguments).output().unwrap()
}

#[test]
fn a_ring_schedule_takes_the_rings_time_at_every_level() {
    for level in ["packet", "chunk", "flow"] {
        let output = follow(&ring(["s", "rcs", "rcs", "r"]), level);
        let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let has_caveat = result["engine"]["caveats"][0].is_string();
        assert_eq!(has_caveat, level == "flow");
        let share = if has_caveat { 0.15 } else { 0.01 };
        assert_near(number(&result["time_s"]), 0.75 * 20e6 / 50e9, share);
    }
}

#[test]
fn a_wrong_schedule_is_refused() {
    let short = ring(["s", "rcs", "r", "nop"]);
    assert_fails(&follow(&short, "auto"), 2, &["ring.xml", "no all-gather"]);
    let stuck = ring(["rcs", "rcs", "rcs", "nop"]);
    assert_fails(&follow(&stuck, "auto"), 2, &["ring.xml", "thread block"]);
}
