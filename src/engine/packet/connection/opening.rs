//! Puts a connection together from its route.

use super::fetcher::Fetcher;
use super::messages::Messages;
use super::receiver::Receiver;
use super::sender::Sender;
use super::setback::Setback;
use super::timer::RetransmissionTimer;
use super::wires::Wires;
use super::{Connection, WayBack};
use crate::engine::messages::Request;
use crate::engine::packet::congestion::{self, FixedWindow};
use crate::engine::packet::priorities::Priority;
use crate::engine::packet::routing::{Route, Tables};
use crate::engine::traffic::{Observation, Tally};
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Backoff, ConnectionLimits, Fabric, Paths};
use crate::topology::Ends;
use crate::units::Instant;
use smallvec::SmallVec;

impl Connection {
    /// `run` addresses the draws of ECMP and of the losses.
    pub(crate) fn open(
        fabric: &Fabric<'_>,
        tables: &mut Tables<'_>,
        request: Request,
        run: Key,
    ) -> Result<Self> {
        let Request {
            ends,
            name,
            opening,
            allowance,
        } = request;
        let hash = name.routing_hash(run);
        let loss_key = name.loss_key(run, opening);
        let topology = &fabric.topology;
        let inner_links = |from, to| {
            fabric
                .inner_links(from, to)
                .ok_or_else(|| topology.no_route(ends))
        };
        let Some((exit, entry)) = ends.nics else {
            let links = inner_links(ends.from, ends.to)?;
            let route = Route::in_node(ends.from, ends.to, &links);
            let limits = fabric.connection_limits(ends, &[], allowance);
            return Ok(Self {
                is_direct: links.is_empty(),
                ..Self::lossless(fabric, ends, route, limits, loss_key)
            });
        };

        let paths = tables.paths(exit, entry, hash);
        if paths.is_empty() {
            return Err(topology.no_route(ends));
        }
        let transport = &fabric.scenario.transport;
        let limits = fabric.connection_limits(ends, &paths, allowance);
        let route = Route::over_fabric(tables, [exit, entry], hash, &paths);
        let line_rate = fabric.line_rate(exit, entry);
        let mut connection = Self {
            timer: RetransmissionTimer::new(
                Backoff::new(transport, limits.timeout),
                transport.timeout.fixed().is_none(),
            ),
            setback: Setback::new(transport, line_rate),
            controller: congestion::controller(fabric, limits, line_rate),
            store_links: inner_links(entry, ends.to)?,
            header: transport.header.0 as u32,
            observation: Some(Box::new(observation(fabric, ends, &paths))),
            path_loss: worst_loss(fabric, &paths),
            ..Self::lossless(fabric, ends, route, limits, loss_key)
        };
        let fetch_links = inner_links(ends.from, exit)?;
        if !fetch_links.is_empty() {
            connection.fetcher = Some(Fetcher::new(fabric, fetch_links, line_rate, limits.window));
        }
        if transport.is_ultra_ethernet() {
            connection.coalescer = Some(Box::default());
            connection.setback = None;
        }
        if topology.nics_forward {
            connection.rate_limit = Some(line_rate);
        }
        Ok(connection)
    }

    /// A connection as it is inside a node: with a window, and nothing else of a NIC.
    fn lossless(
        fabric: &Fabric<'_>,
        ends: Ends,
        route: Route,
        limits: ConnectionLimits,
        loss_key: Key,
    ) -> Self {
        let transport = &fabric.scenario.transport;
        Self {
            ends,
            limits,
            messages: Messages::new(transport.mtu.0),
            fetcher: None,
            sender: Sender::new(transport.recovery),
            timer: RetransmissionTimer::new(Backoff::new(transport, limits.timeout), true),
            setback: None,
            controller: Box::new(FixedWindow(limits.window)),
            route,
            wires: Wires::new(loss_key),
            receiver: Receiver::new(transport.recovery),
            coalescer: None,
            account: None,
            class: Priority::LOWEST,
            way_back: WayBack::default(),
            store_links: SmallVec::new(),
            is_direct: false,
            header: 0,
            rate_limit: None,
            paced_until: Instant::START,
            last_departure: None,
            last_delivery: Instant::START,
            is_waiting_to_send: false,
            packets_under_way: 0,
            is_closed: false,
            tally: Tally::default(),
            observation: None,
            path_loss: 0.0,
            last_loss: None,
        }
    }
}

fn worst_loss(fabric: &Fabric<'_>, paths: &Paths) -> f64 {
    let mut worst = 0.0f64;
    for path in paths {
        let impairments = path.links.iter().flat_map(|&link| fabric.impairments(link));
        let kept: f64 = impairments
            .map(|(_, impairment)| 1.0 - impairment.packet_loss())
            .product();
        worst = worst.max(1.0 - kept);
    }
    worst
}

fn observation(fabric: &Fabric<'_>, ends: Ends, paths: &Paths) -> Observation {
    let mut observation = Observation::new(fabric, ends, Tally::default());
    for path in paths {
        for &link in &path.links {
            let (pool, _) = fabric.port_of(link);
            match observation
                .links
                .iter_mut()
                .find(|(known, _)| *known == pool)
            {
                Some((_, share)) => *share += path.share as f32,
                None => observation.links.push((pool, path.share as f32)),
            }
        }
    }
    observation
}
