//! Gives a scenario the release, the launch and the choices of NCCL that a log states.

use crate::import::nccl_log::Table;
use crate::scenario::{Algorithm, Allowed, EnvValue, Launch, LibraryModel, Protocol, Scenario};

/// Returns what it took, in words. What it could not take is added to `notes`.
pub(super) fn take_from_log(
    scenario: &mut Scenario,
    table: &Table,
    notes: &mut Vec<String>,
) -> Vec<String> {
    let mut taken = Vec::new();
    if scenario.library.model != LibraryModel::Nccl {
        return taken;
    }
    let settings = &table.settings;
    if let Some(version) = settings.version {
        scenario.library.version = Some(version);
        taken.push(format!("NCCL {version}"));
    }
    if let Some(launch) = settings.launch {
        scenario.library.launch = launch;
        if launch == Launch::Thread {
            taken.push("one thread for several GPUs".to_owned());
        }
    }
    for (name, value) in &settings.variables {
        match scenario.apply_variable(name, &EnvValue::Text(value.clone())) {
            Ok(_) => taken.push(format!("{name}={value}")),
            Err(reason) => notes.push(format!("{name} is left out: {reason}")),
        }
    }
    let mut rows = table.rows.iter();
    if rows.any(|row| settings.method_of(row).is_some()) {
        taken.push("each size's algorithm and protocol".to_owned());
    }
    taken
}

/// The scenario in which NCCL has only this choice, if one is given and the cluster allows it.
pub(super) fn with_method(scenario: &Scenario, method: Option<(Algorithm, Protocol)>) -> Scenario {
    let mut scenario = scenario.clone();
    if let Some((algorithm, protocol)) = method {
        let restrictions = &mut scenario.library.restrictions;
        restrictions.algorithms = Allowed::only(algorithm);
        restrictions.protocols = Allowed::only(protocol);
    }
    scenario
}
