//! Closes the books on a run, and checks them.

use super::{Network, Traffic};
use crate::error::{Error, Result};
use crate::event::NONE;
use crate::units::Duration;

pub(super) fn self_check_failed(what: impl std::fmt::Display) -> Error {
    Error::job_failed(format!(
        "self-check failed: {what}. This is a bug in fabricsim; please report it with the scenario"
    ))
}

impl Network<'_> {
    /// `is_cut_short` says that traffic, such as a background job's, may still be under way.
    pub(crate) fn finish(mut self, is_cut_short: bool) -> Result<Traffic> {
        for connection in self.connections.ids() {
            self.break_express(connection);
        }
        for connection in self.connections.ids() {
            self.book_routes(connection);
            self.observe(connection);
        }
        for (buffer, usage) in self.ports.buffers.iter().zip(&self.ports.uses) {
            self.traffic
                .paused_links
                .extend((buffer.pauses > 0).then_some((usage.link, buffer.pauses)));
            self.traffic
                .dropping_links
                .extend((buffer.drops > 0).then_some((usage.link, buffer.drops)));
        }
        self.check_health()?;
        if self.queue.went_back() {
            return Err(self_check_failed("an event was scheduled in the past"));
        }
        let Traffic {
            submitted_bytes,
            delivered_bytes,
            ..
        } = self.traffic;
        if delivered_bytes > submitted_bytes || (delivered_bytes < submitted_bytes && !is_cut_short)
        {
            return Err(self_check_failed(format!(
                "{submitted_bytes} bytes were sent and {delivered_bytes} arrived"
            )));
        }
        self.check_rates()?;
        let share_of = |link| {
            let (first, links) = self.fabric.port_of(link);
            let port = Some(self.ports.by_link[first.index()]).filter(|&port| port != NONE);
            port.map_or(0.0, |port| {
                self.ports.hot[port as usize].bytes as f64 / f64::from(links)
            })
        };
        self.traffic.link_bytes = self
            .fabric
            .topology
            .graph
            .edge_indices()
            .map(share_of)
            .collect();
        Ok(self.traffic)
    }

    fn check_rates(&self) -> Result<()> {
        for (port, usage) in self.ports.hot.iter().zip(&self.ports.uses) {
            // Each packet's time is rounded to a picosecond.
            let rounding = 0.5 / port.packet_time().max(1.0);
            let per_byte = self.fabric.rate(usage.link).picos_per_byte()
                / f64::from(self.fabric.port_of(usage.link).1);
            let needed =
                Duration::from_picos(port.bytes as f64 * per_byte * (1.0 - rounding - 1e-3));
            if needed > self.now().max(port.free) + Duration(1000) {
                let link = self.fabric.topology.link_name(usage.link);
                return Err(self_check_failed(format!(
                    "{link} carried {needed} of traffic in {}",
                    self.now()
                )));
            }
        }
        Ok(())
    }

    /// Adds what went as whole messages to the ports' counters.
    pub(super) fn book_routes(&mut self, connection: u32) {
        for route in &mut self.connections[connection].routes {
            let unbooked = std::mem::take(&mut route.unbooked);
            for hop in route.first..route.end {
                let port = &mut self.ports.hot[self.hops.hot[hop as usize].port as usize];
                let on_wire = unbooked.payload + unbooked.packets * u64::from(port.header);
                port.bytes += if hop < route.host {
                    on_wire
                } else {
                    unbooked.stored
                };
            }
        }
    }
}
