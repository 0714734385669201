//! How much of each port's rate its connections could fill.

use super::census::Census;
use crate::topology::LinkId;
use rustc_hash::FxHashMap;

/// Each port goes by the link that stands for it. A load above 1 means that it can have a queue.
#[derive(Default)]
pub(super) struct Loads(FxHashMap<LinkId, f64>);

impl Loads {
    /// The loads with all connections of a phase sending at once.
    pub(super) fn of(phase: &Census) -> Self {
        let mut loads = Self::default();
        for connection in &phase.connections {
            for crossing in &connection.crossings {
                *loads.0.entry(crossing.port).or_default() += crossing.load;
            }
        }
        loads
    }

    /// The highest load that any of the phases puts on each port.
    pub(super) fn peak(phases: &[Census]) -> Self {
        let mut peaks = Self::default();
        for phase in phases {
            for (port, load) in Self::of(phase).0 {
                let peak = peaks.0.entry(port).or_default();
                *peak = peak.max(load);
            }
        }
        peaks
    }

    pub(super) fn add(&mut self, other: &Self, times: f64) {
        for (&port, load) in &other.0 {
            *self.0.entry(port).or_default() += load * times;
        }
    }

    pub(super) fn on(&self, port: LinkId) -> f64 {
        self.0.get(&port).copied().unwrap_or(0.0)
    }
}
