//! The fabric links that leave each device, by pool, for routes that follow real links.

use super::pools::{PoolId, Pools};
use crate::topology::{DeviceId, LinkId, Topology};

pub(super) struct Exits {
    /// Sorted by device, then by pool, and then by link.
    links: Vec<(PoolId, LinkId)>,
    /// Where each device's links start, and last of all where they end.
    starts: Vec<u32>,
}

impl Exits {
    pub(super) fn new(topology: &Topology, pools: &Pools) -> Self {
        let source = |link: LinkId| topology.ends(link).0.index();
        let mut starts = vec![0u32; topology.graph.node_count() + 1];
        for link in topology.fabric_links() {
            starts[source(link) + 1] += 1;
        }
        for device in 1..starts.len() {
            starts[device] += starts[device - 1];
        }

        let with_pool = |link: LinkId| (pools.id_of(link), link);
        let mut links: Vec<_> = topology.fabric_links().map(with_pool).collect();
        let mut free_places = starts.clone();
        for link in topology.fabric_links() {
            let place = &mut free_places[source(link)];
            links[*place as usize] = with_pool(link);
            *place += 1;
        }
        for range in starts.windows(2) {
            links[range[0] as usize..range[1] as usize].sort_unstable();
        }
        Self { links, starts }
    }

    /// The links of one pool that leave a device, in rising order.
    pub(super) fn of(&self, device: DeviceId, pool: PoolId) -> &[(PoolId, LinkId)] {
        let start = self.starts[device.index()] as usize;
        let end = self.starts[device.index() + 1] as usize;
        let links = &self.links[start..end];
        let links = &links[links.partition_point(|&(other, _)| other < pool)..];
        &links[..links.partition_point(|&(other, _)| other == pool)]
    }
}
