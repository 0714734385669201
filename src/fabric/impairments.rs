//! Which impairments lie on which links.

use crate::error::{Error, Result};
use crate::event::id_type;
use crate::scenario::Impairment;
use crate::topology::{DeviceKind, LinkId, Topology};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use typed_index_collections::TiVec;

id_type! {
    /// A set of impairments. Links that have the same impairments have the same id.
    pub(super) struct ImpairmentSetId;
}

/// The impairments on every link.
pub(super) struct LinkImpairments {
    set_of_link: Vec<ImpairmentSetId>,
    /// Each set holds indices into the scenario's impairments, in rising order.
    sets: TiVec<ImpairmentSetId, Vec<u32>>,
}

impl LinkImpairments {
    pub(super) fn new(topology: &Topology, impairments: &[Impairment]) -> Result<Self> {
        let mut sets: TiVec<ImpairmentSetId, Vec<u32>> = TiVec::new();
        let empty = sets.push_and_get_key(Vec::new());
        let mut set_of_link = vec![empty; topology.graph.edge_count()];
        for (index, impairment) in (0..).zip(impairments) {
            let links = impaired_links(topology, impairment)
                .map_err(|error| error.under(&format!("impairment.{index}")))?;
            // Links that shared a set before this impairment share the extended one.
            let mut extended = FxHashMap::default();
            for link in links {
                let old = set_of_link[link.index()];
                set_of_link[link.index()] = *extended.entry(old).or_insert_with(|| {
                    let mut set = sets[old].clone();
                    set.push(index);
                    sets.push_and_get_key(set)
                });
            }
        }
        Ok(Self { set_of_link, sets })
    }

    pub(super) fn set_of(&self, link: LinkId) -> ImpairmentSetId {
        self.set_of_link[link.index()]
    }

    /// The indices of the impairments on a link.
    pub(super) fn on(&self, link: LinkId) -> &[u32] {
        &self.sets[self.set_of(link)]
    }
}

/// The links that an impairment affects, or an error if it makes no sense on those that it names.
fn impaired_links(topology: &Topology, impairment: &Impairment) -> Result<Vec<LinkId>> {
    let is_on_default_links = impairment.on == Impairment::default().on;
    if impairment.is_harmless() && is_on_default_links {
        return Ok(Vec::new());
    }
    let links = topology
        .select(&impairment.on)
        .map_err(|message| Error::setting("on", message))?;
    let graph = &topology.graph;

    let has_inner_link = links.iter().any(|&link| !graph[link].kind.is_fabric());
    if impairment.packet_loss() > 0.0 && has_inner_link {
        return Err(Error::setting(
            "loss",
            "links inside a node are lossless; put the loss `on` fabric links",
        ));
    }
    if (impairment.down || impairment.stalled) && has_inner_link {
        return Err(Error::setting(
            "on",
            "only fabric links can go down or stall; to slow a link inside a node, use \
             `bandwidth_share`",
        ));
    }
    let enters_nic = |&link: &LinkId| graph[topology.ends(link).1].kind == DeviceKind::Nic;
    if impairment.stalled && !links.iter().any(enters_nic) {
        return Err(Error::setting(
            "stalled",
            "only NICs stall; name one in `on`, such as node3/nic0",
        ));
    }
    if impairment.down {
        // A cable is down both ways.
        let both_ways: BTreeSet<LinkId> = links
            .iter()
            .flat_map(|&link| [link, Topology::reverse(link)])
            .collect();
        return Ok(both_ways.into_iter().collect());
    }
    let has_rate = |&link: &LinkId| graph[link].rate.is_limited();
    if impairment.bandwidth_share.0 < 1.0 && !links.iter().any(has_rate) {
        return Err(Error::setting(
            "bandwidth_share",
            "the selected links have unlimited bandwidth, so they cannot run at a fraction of it; \
             set node.pcie_bandwidth",
        ));
    }
    if impairment.is_harmless() {
        return Ok(Vec::new());
    }
    Ok(links)
}
