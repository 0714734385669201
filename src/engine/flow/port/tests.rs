//! Each law of a port, against an answer worked out by hand. Ports carry 100 bytes a second.

use super::*;

const CAPACITY: f64 = 100.0;

/// The step with that number, from 0 on, if steps last a second.
fn second(number: u32) -> Step {
    Step::new(number, number.into(), f64::from(number + 1), false)
}

/// A load that no delay holds back.
fn rigid(bytes: f64) -> Load {
    Load {
        bytes,
        ..Load::default()
    }
}

fn solve(port: &mut Port, step: Step, load: Load) {
    port.guess(step);
    port.load = load;
    port.adjust(step);
}

#[track_caller]
fn assert_close(got: f64, want: f64) {
    assert!(
        (got - want).abs() <= 1e-6 * want.abs(),
        "{got} is not {want}"
    );
}

#[test]
fn a_queue_grows_by_what_the_port_cannot_carry() {
    let mut port = Port::new(Service::InOrder, CAPACITY);
    // Of 400 bytes a second, the 100th arrived at 0.25 s, and leaves at 1 s.
    solve(&mut port, second(0), rigid(400.0));
    assert_close(port.delay.wait_s, 0.75);
    assert_eq!(port.departure_s(second(0), 0.125), Some(0.5));
    assert_eq!(port.departure_s(second(0), 0.5), None);
    port.commit(second(0));
    // With no more arrivals, the 200th leaves at 2 s. It arrived at 0.5 s.
    solve(&mut port, second(1), rigid(0.0));
    assert_close(port.delay.wait_s, 1.5);
    assert_eq!(port.departure_s(second(1), 0.375), Some(1.5));
    assert_close(port.queued_bytes(second(1)), 200.0);
}

#[test]
fn full_windows_set_the_wait_in_a_long_step() {
    // Two windows of 1 byte with a round trip of 1 ms would send 2,000 bytes a second.
    let step = Step::new(0, 0.0, 1000.0, true);
    let bytes = 2000.0 * step.length_s();
    let mut load = rigid(bytes);
    load.response.elasticity = (bytes / 1e-3) as f32;
    let mut port = Port::new(Service::InOrder, CAPACITY);
    solve(&mut port, step, load);
    // 2 bytes ÷ (1 ms + wait) = 100 bytes a second.
    assert!((port.delay.wait_s - 19e-3).abs() < 1e-6);
}

#[test]
fn late_streams_cannot_use_the_idle_time_before_them() {
    // 80 bytes would fit the second, but they all come in its last 0.4 s.
    let mut load = rigid(80.0);
    load.edges.late_bytes = 80.0;
    load.edges.late_rate = 200.0;
    let mut port = Port::new(Service::InOrder, CAPACITY);
    solve(&mut port, second(0), load);
    assert_close(port.end_backlog(second(0)), 40.0);
    assert_close(port.delay.wait_s, 0.2);
}

#[test]
fn streams_that_end_early_still_wait_for_each_other() {
    // 60 bytes come in the first 0.2 s, and the last of them leaves at 0.6 s.
    let mut load = rigid(60.0);
    load.edges.ending_bytes = 60.0;
    load.edges.ending_rate = 300.0;
    let mut port = Port::new(Service::InOrder, CAPACITY);
    solve(&mut port, second(0), load);
    assert_close(port.departure_s(second(0), 0.2).unwrap(), 0.6);
}

#[test]
fn turns_converge_to_the_max_min_share() {
    // One connection wants 10 bytes a second, so each of two greedy ones gets 45.
    let mut port = Port::new(Service::InTurns, CAPACITY);
    for _ in 0..12 {
        let level = (1.0 / port.delay.turn_s).min(CAPACITY);
        let rates = [level.min(10.0), level, level];
        let mut load = rigid(rates.iter().sum());
        load.response.pressure = rates.iter().map(|rate| rate * rate).sum::<f64>() as f32;
        solve(&mut port, second(0), load);
    }
    assert_close(1.0 / port.delay.turn_s, 45.0);
}

#[test]
fn a_full_buffer_pauses_the_link() {
    // The next switch holds 500 bytes and passes none on, so the link may send only what fits.
    let mut port = Port::new(Service::InOrder, CAPACITY).with_flow_control(500.0, 0.0);
    for _ in 0..40 {
        let mut load = rigid(100.0);
        load.response.held = (470.0 + port.rate) as f32;
        solve(&mut port, second(0), load);
    }
    assert!((port.rate - 30.0).abs() < 1e-3, "{}", port.rate);
    assert!(port.is_paused());
}

#[test]
fn credits_limit_a_long_link_to_one_buffer_for_each_round_trip() {
    let mut port = Port::new(Service::InOrder, CAPACITY).with_flow_control(60.0, 1.5);
    for _ in 0..40 {
        solve(&mut port, second(0), rigid(100.0));
    }
    assert_close(port.rate, 40.0);
}
