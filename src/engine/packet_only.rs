//! What only the packet level has, and what the coarser levels put in its place.

use crate::fabric::Fabric;
use crate::scenario::{Routing, Scenario, Work};
use crate::units::Share;

/// With fewer entropy values, a connection's paths are too far from an even spray.
const FEWEST_ENTROPIES: u32 = 16;

/// Why neither coarser level can run the scenario, if that is so.
pub(super) fn refusal(scenario: &Scenario) -> Option<String> {
    let transport = &scenario.transport;
    let what = if scenario.has_classes() {
        "traffic classes need"
    } else if scenario.fabric.routing == Routing::Entropy && transport.entropies < FEWEST_ENTROPIES
    {
        "transport.entropies below 16 (unlike routing = \"ecmp\" with that many queue pairs) needs"
    } else if transport.is_ultra_ethernet() {
        return None;
    } else if transport.ack_size.0 > 0 {
        "acknowledgements that use bandwidth (transport.ack_size) need"
    } else if scenario.fabric.shared_buffer.is_some() {
        "a shared buffer needs"
    } else if transport.trims() && scenario.fabric.buffer.is_some() {
        "trimming needs"
    } else {
        return None;
    };
    Some(format!("{what} the packet level"))
}

/// Whether flows arrive at random, so that each one's wait hangs on the packets ahead of it.
pub(super) fn has_random_arrivals(scenario: &Scenario) -> bool {
    scenario
        .workloads
        .iter()
        .any(|workload| match &workload.work {
            Work::Flows(flows) => flows.is_poisson(),
            _ => false,
        })
}

pub(super) fn caveats(fabric: &Fabric<'_>) -> impl Iterator<Item = String> {
    let level = fabric.level;
    let on_arrivals = has_random_arrivals(fabric.scenario).then(|| {
        format!(
            "flows that arrive at random queue behind individual packets, so at the {level} level \
             the completion times of short flows may be far off; check it with --level packet for \
             a shorter duration"
        )
    });
    caveat_on_ultra_ethernet(fabric)
        .into_iter()
        .chain(on_arrivals)
}

fn caveat_on_ultra_ethernet(fabric: &Fabric<'_>) -> Option<String> {
    if !fabric.stands_in_for_packets() {
        return None;
    }
    let level = fabric.level;
    let efficiency = Share(fabric.uplink_efficiency());
    Some(format!(
        "the {level} level does not model Ultra Ethernet, and instead assumes ideal sharing with \
         uplinks at {efficiency} of their rate; check it with --level packet on a smaller job"
    ))
}
