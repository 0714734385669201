//! What the flow level can do, and where it says that it may be off.

use crate::fabric::Fabric;

pub(crate) fn refusal(_: &Fabric<'_>) -> Option<String> {
    None
}

pub(crate) fn caveats(_: &Fabric<'_>) -> Vec<String> {
    Vec::new()
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) met_outage: bool,
    pub(super) asked_for_queues: bool,
}

impl Findings {
    pub(super) fn caveats(&self) -> Vec<String> {
        Vec::new()
    }
}
