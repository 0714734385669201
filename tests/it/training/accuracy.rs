//! The published step times of `accuracy/steps.csv`.

use super::keyed;
use crate::common::assert_near;
use fabricsim::Scenario;

struct Run {
    has_experts: bool,
    scenario: Scenario,
    measured_s: f64,
}

fn published() -> Vec<Run> {
    let table = include_str!("../../../accuracy/steps.csv");
    let run = |record: csv::StringRecord| {
        let presets = Vec::from_iter(record[3].split(' '));
        let mut scenario = Scenario::from_toml(&format!("include = {presets:?}")).unwrap();
        for setting in keyed(&format!("kind=training {}", &record[4])) {
            let (key, value) = setting.split_once('=').unwrap();
            scenario.set(key, value).unwrap();
        }
        Run {
            has_experts: &record[2] == "experts",
            scenario,
            measured_s: record[6].parse().unwrap(),
        }
    };
    let records = csv::Reader::from_reader(table.as_bytes()).into_records();
    records.map(Result::unwrap).map(run).collect()
}

#[test]
fn published_runs_fit_in_memory_and_take_their_time() {
    for (has_experts, median, p90) in [(false, 0.05, 0.15), (true, 0.10, 0.25)] {
        let mut errors = Vec::new();
        for run in published()
            .iter()
            .filter(|run| run.has_experts == has_experts)
        {
            let estimate = run.scenario.estimate().unwrap();
            assert!(!estimate.warnings.concat().contains("does not fit"));
            errors.push((estimate.time_s / run.measured_s - 1.0).abs());
        }
        errors.sort_by(f64::total_cmp);
        assert!(errors[errors.len() / 2] <= median, "{errors:?}");
        assert!(errors[errors.len() * 9 / 10] <= p90, "{errors:?}");
    }
}

#[test]
fn the_estimate_is_near_the_simulation() {
    for mut run in published().into_iter().step_by(5) {
        let scenario = run.scenario.set("engine.level", "flow").unwrap();
        let simulated_s = scenario.simulate().unwrap().time_s;
        assert_near(scenario.estimate().unwrap().time_s, simulated_s, 0.05);
    }
}
