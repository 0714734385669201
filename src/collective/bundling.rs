//! Decides whether one stream can stand for all the copies of a channel.
//!
//! Copies that take the same route and draw nothing at random move in step. One connection with
//! all their bytes, their windows and their turns at the NIC then gives the same times, for a
//! fraction of the work.

use super::{Layout, Schedule};
use crate::fabric::{Fabric, Router};
use crate::scenario::{Impairment, Level, Routing};
use crate::topology::{DeviceId, Ends, LinkId};

/// `schedule` has one stream for all the copies of each channel.
pub(super) fn is_exact(
    fabric: &Fabric<'_>,
    router: &mut Router<'_>,
    layout: &Layout,
    schedule: &Schedule,
) -> bool {
    if layout.islands.len() == 1 {
        return true;
    }
    let scenario = fabric.scenario;
    let takes_shortcuts = fabric.level != Level::Packet && scenario.engine.shortcuts;
    let mut lanes = schedule.streams.iter().map(|stream| stream.lane);
    let copies_change_nics =
        layout.has_several_nics_per_member() && lanes.any(|lane| lane.channel().is_none());
    // A bundle has fuller packets and longer trains than its copies. At the chunk level that shows
    // beside other jobs' packets, in a tight window, and where PCIe also carries a node's own hops.
    let shares_pcie = !layout.is_scale_up() && layout.largest_island() > 1;
    let has_rivals =
        scenario.workloads.len() > 1 || scenario.transport.window.fixed().is_some() || shares_pcie;
    let trains_matter = fabric.level == Level::Chunk && has_rivals;
    if !takes_shortcuts || fabric.has_buffers || copies_change_nics || trains_matter {
        return false;
    }
    let has_impairments = scenario
        .impairments
        .iter()
        .any(|impairment| tells_copies_apart(fabric, impairment));
    if !has_impairments && scenario.fabric.routing != Routing::Ecmp {
        return true;
    }
    schedule.streams.iter().all(|stream| {
        let receivers = stream.fixed_receiver().map_or(stream.count, |_| 1);
        (0..receivers).all(|index| {
            let actors = [stream.from, schedule.piece(stream, index).to];
            let way = layout.actors_way(&fabric.topology, schedule, actors, stream.lane);
            way.relay.into_iter().chain([way.main]).all(|ends| {
                let is_hashed = |(exit, entry)| router.hashes_connections(exit, entry);
                !(ends.nics.is_some_and(is_hashed)
                    || has_impairments && meets_impairment(fabric, router, ends))
            })
        })
    })
}

/// Whether an impairment can treat two connections on one link differently. At the chunk level any
/// can, since a slower link queues one copy's packets behind another's.
fn tells_copies_apart(fabric: &Fabric<'_>, impairment: &Impairment) -> bool {
    fabric.level == Level::Chunk
        || impairment.packet_loss() > 0.0
        || impairment.jitter().is_some()
        || impairment.down
        || impairment.stalled
}

fn meets_impairment(fabric: &Fabric<'_>, router: &mut Router<'_>, ends: Ends) -> bool {
    let is_impaired = |link: LinkId| {
        let mut impairments = fabric.impairments(link);
        impairments.any(|(_, impairment)| tells_copies_apart(fabric, impairment))
    };
    let is_inside = |from: DeviceId, to: DeviceId| {
        let links = fabric.topology.inner_path(from, to);
        links.into_iter().flatten().any(is_impaired)
    };
    let Some((exit, entry)) = ends.nics else {
        return is_inside(ends.from, ends.to);
    };
    let paths = router.paths(exit, entry, Default::default());
    is_inside(ends.from, exit)
        || is_inside(entry, ends.to)
        || paths
            .iter()
            .flat_map(|path| &path.links)
            .any(|&link| is_impaired(link))
}
