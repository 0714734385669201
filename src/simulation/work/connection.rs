//! A connection's way through the cluster, as far as it decides the work.

use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::topology::{Ends, LinkId};
use smallvec::SmallVec;

/// One port on a connection's way.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    /// The link that stands for the port.
    pub(super) port: LinkId,
    /// The share of the connection's packets that cross it.
    pub(super) share: f64,
    /// The share of the port's rate that the connection could fill.
    pub(super) load: f64,
}

pub(super) struct Connection {
    pub(super) crossings: SmallVec<[Crossing; 8]>,
    /// Whether its packets take several routes.
    pub(super) is_spread: bool,
    pub(super) is_outer: bool,
    /// The share of its packets that are lost.
    pub(super) loss: f64,
    pub(super) has_jitter: bool,
    /// How many like connections it stands for in its group. All are in use at once.
    pub(super) copies: f64,
}

/// `key` is what ECMP hashes. Any will do, since collisions are as likely under one as another.
pub(super) fn route<'a>(
    fabric: &'a Fabric<'a>,
    router: &mut Router<'a>,
    ends: Ends,
    key: Key,
    copies: f64,
) -> Option<Connection> {
    let port_rate = |link: LinkId| fabric.rate(link).0 * f64::from(fabric.port_of(link).1);
    let whole = |link: LinkId| (link, 1.0);
    let mut links: SmallVec<[(LinkId, f64); 8]> = SmallVec::new();
    let mut is_spread = false;
    // The sender's pace is that of the slowest link up to its first in the fabric.
    let mut pace = f64::INFINITY;
    if let Some((exit, entry)) = ends.nics {
        links.extend(fabric.inner_links(ends.from, exit)?.into_iter().map(whole));
        for &(link, _) in &links {
            pace = pace.min(port_rate(link));
        }
        let paths = router.paths(exit, entry, key);
        let first = paths.first()?;
        pace = pace.min(port_rate(*first.links.first()?) / first.share);
        pace = pace.min(fabric.topology.nic_rate(exit).0 * fabric.scenario.tuning.nic_efficiency.0);
        is_spread = paths.len() > 1;
        for path in &paths {
            links.extend(path.links.iter().map(|&link| (link, path.share)));
        }
        links.extend(fabric.inner_links(entry, ends.to)?.into_iter().map(whole));
    } else {
        let inner = fabric.inner_links(ends.from, ends.to)?;
        links.extend(inner.into_iter().map(whole));
        if let Some(&(first, _)) = links.first() {
            pace = port_rate(first);
        }
    }

    let mut connection = Connection {
        crossings: SmallVec::new(),
        is_spread,
        is_outer: ends.nics.is_some(),
        loss: 0.0,
        has_jitter: false,
        copies,
    };
    for (link, share) in links {
        let rate = port_rate(link);
        connection.crossings.push(Crossing {
            port: fabric.port_of(link).0,
            share,
            load: if rate.is_finite() {
                copies * share * pace / rate
            } else {
                0.0
            },
        });
        for (_, impairment) in fabric.impairments(link) {
            connection.loss += share * impairment.packet_loss();
            connection.has_jitter |= impairment.jitter().is_some();
        }
    }
    Some(connection)
}
