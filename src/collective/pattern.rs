//! Who sends to whom in a workload of plain flows.

use crate::event::{Key, Purpose};
use crate::scenario::{Flow, Flows, Pattern};
use crate::units::Duration;
use rand::seq::SliceRandom;

/// The listed flows, or those of the pattern. `key` is the job's.
pub(crate) fn list_flows(workload: &Flows, ranks: u32, key: Key) -> Vec<Flow> {
    if !workload.flows.is_empty() {
        return workload.flows.clone();
    }
    let flow = |from, to| Flow {
        from,
        to,
        size: None,
        start: Duration::ZERO,
    };
    match workload.pattern.unwrap_or_default() {
        Pattern::Incast => (1..ranks).map(|from| flow(from, 0)).collect(),
        Pattern::Shift => (0..ranks)
            .map(|from| flow(from, (from + workload.stride.unwrap_or(1) % ranks) % ranks))
            .collect(),
        Pattern::Permutation => {
            let mut peers: Vec<u32> = (0..ranks).collect();
            let mut random = key.purpose(Purpose::Pattern).random();
            // Shuffle until no rank sends to itself.
            while (0..).zip(&peers).any(|(from, &to)| from == to) {
                peers.shuffle(&mut random);
            }
            (0..).zip(peers).map(|(from, to)| flow(from, to)).collect()
        }
    }
}
