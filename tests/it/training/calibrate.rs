//! One measured step sets the GPUs' speed.

use super::step_s;
use crate::common::{assert_fails, assert_near, call};

const JOB: &str = "include = 'dgx-h100'\nfabric.nodes = 1
[workload]\nkind = 'training'\nmodel = 'llama3-8b'\nsequence = 4096\nglobal_batch = 16\nzero = 1\n";

#[test]
fn the_fitted_table_gives_the_measured_step() {
    let measured_s = 1.3 * step_s(JOB, "");
    let output = call(
        "calibrate",
        JOB,
        &["--step-time", &format!("{measured_s}s")],
    );
    let overlay = String::from_utf8(output.stdout).unwrap();
    assert_near(step_s(&format!("{JOB}{overlay}"), ""), measured_s, 0.005);
}

#[test]
fn a_step_that_no_speed_gives_is_refused() {
    assert_fails(
        &call("calibrate", JOB, &["--step-time", "10ms"]),
        2,
        &["no speed"],
    );
    let collective = call("calibrate", "include = 'dgx-h100'", &["--step-time", "1s"]);
    assert_fails(&collective, 2, &["training"]);
}
