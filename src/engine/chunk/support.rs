//! What the chunk level can do, and where it may be further from the packet level than it promises.

use crate::fabric::Fabric;

/// Why the chunk level cannot run the scenario at all, if it cannot.
pub(crate) fn refusal(fabric: &Fabric<'_>) -> Option<String> {
    if fabric.scenario.transport.ack_size.0 > 0 {
        return Some("acknowledgements that take bandwidth need the packet level".to_owned());
    }
    None
}

pub(crate) fn caveats(_fabric: &Fabric<'_>) -> Vec<String> {
    Vec::new()
}
