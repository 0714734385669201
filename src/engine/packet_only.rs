//! What only the packet level has, and what the coarser levels put in its place.

use crate::fabric::Fabric;
use crate::scenario::{Routing, Scenario};
use crate::units::Share;

/// With fewer, a connection's paths are too far from an even spray.
const FEWEST_ENTROPIES: u32 = 16;

/// Why neither coarser level can run the scenario, if that is so.
pub(super) fn refusal(scenario: &Scenario) -> Option<String> {
    let transport = &scenario.transport;
    let what = if scenario.has_classes() {
        "traffic classes need"
    } else if scenario.fabric.routing == Routing::Entropy && transport.entropies < FEWEST_ENTROPIES
    {
        "fewer than 16 entropies, unlike routing = \"ecmp\" with as many queue pairs, need"
    } else if transport.is_ultra_ethernet() {
        return None;
    } else if transport.ack_size.0 > 0 {
        "acknowledgements that take bandwidth need"
    } else if scenario.fabric.shared_buffer.is_some() {
        "a shared buffer needs"
    } else if transport.trims() && scenario.fabric.buffer.is_some() {
        "trimming needs"
    } else {
        return None;
    };
    Some(format!("{what} the packet level"))
}

pub(super) fn caveat(fabric: &Fabric<'_>) -> Option<String> {
    if !fabric.stands_in_for_packets() {
        return None;
    }
    let level = fabric.level;
    let efficiency = Share(fabric.uplink_efficiency());
    Some(format!(
        "the {level} level has nothing of Ultra Ethernet, and takes ideal sharing with uplinks \
         at {efficiency} of their rate in its place; check it with --level packet on a smaller job"
    ))
}
