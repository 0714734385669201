//! Impairments that start and end: links that go down, flap or degrade, and the routes that follow them.

use super::Network;
use super::event::Event;
use crate::scenario::FlowControl;
use crate::units::Duration;

impl Network<'_> {
    /// Routing knows from the start of what is down from the start.
    pub(super) fn schedule_faults(&mut self) {
        if self
            .fabric
            .scenario
            .impairments
            .iter()
            .any(|impairment| impairment.down)
        {
            self.router.avoid_links_down_at(Duration::ZERO);
        }
        self.schedule_next_change();
    }

    fn schedule_next_change(&mut self) {
        let changes = self
            .fabric
            .scenario
            .impairments
            .iter()
            .filter_map(|impairment| impairment.next_change(self.now()));
        if let Some(at) = changes.min().filter(|&at| at <= Duration::LIMIT) {
            self.queue.push(at, Event::Change);
        }
    }

    pub(super) fn change_conditions(&mut self) {
        let (now, fabric) = (self.now(), self.fabric);
        // A flap that goes on for ever must not keep a stuck run alive.
        let may_move = !self.queue.is_empty()
            || (self.stalled_links().next().is_some() && !self.is_stalled_for_good());
        let is_timed = |link| {
            fabric
                .impairments(link)
                .any(|(_, impairment)| impairment.is_timed())
        };
        let ports: Vec<u32> = (0..)
            .zip(&self.ports.uses)
            .filter(|(_, usage)| is_timed(usage.link))
            .map(|(port, _)| port)
            .collect();
        let crosses_change = |id: &u32| {
            let mut hops = self.connections[*id]
                .routes
                .iter()
                .flat_map(|route| route.first..route.end);
            hops.any(|hop| {
                ports
                    .binary_search(&self.hops.hot[hop as usize].port)
                    .is_ok()
            })
        };
        let affected: Vec<u32> = self
            .connections
            .ids()
            .into_iter()
            .filter(crosses_change)
            .collect();
        for &id in &affected {
            self.break_express(id);
            self.release_ports(id);
        }
        for &port in &ports {
            self.ports.set_condition(fabric, port, now);
        }
        for &id in &affected {
            self.refresh_connection(id);
        }
        ports
            .into_iter()
            .for_each(|port| self.review_hindrance(port));
        if fabric.scenario.impairments.iter().any(|impairment| {
            impairment.down && impairment.next_change(now - Duration(1)) == Some(now)
        }) {
            self.queue.push(
                now + fabric.scenario.fabric.reroute_after,
                Event::Reroute { as_of: now },
            );
        }
        if may_move {
            self.schedule_next_change();
        }
    }

    /// Routing learns which links were down a while ago, and every connection takes the paths that it now finds.
    pub(super) fn reroute(&mut self, as_of: Duration) {
        self.router.avoid_links_down_at(as_of);
        for id in self.connections.ids() {
            self.move_to_new_routes(id);
        }
    }

    /// A port that is paused, stalled or down is no place for whole messages. One that is free again serves its queue.
    pub(super) fn review_hindrance(&mut self, port: u32) {
        let (link, id) = (
            self.ports.uses[port as usize].link,
            self.ports.arbiter(port),
        );
        let has_flow_control = self.fabric.scenario.transport.flow_control != FlowControl::None;
        let is_stalled = has_flow_control && self.fabric.is_stalled(link, self.now());
        let arbiter = &mut self.ports.arbiters[id as usize];
        self.traffic.counters.pauses += u64::from(is_stalled && !arbiter.is_stalled);
        arbiter.is_stalled = is_stalled;
        let (is_stopped, is_scheduled) = (arbiter.is_paused || is_stalled, arbiter.is_scheduled);
        let lacks_credits = self.ports.buffers.get(port as usize).is_some_and(|buffer| {
            self.fabric.scenario.transport.flow_control == FlowControl::Credit
                && self.ports.hot[port as usize].holds_queue
                && buffer.limits.buffer < buffer.limits.in_flight
        });
        self.set_hindered(
            port as usize,
            is_stopped || lacks_credits || self.ports.hot[port as usize].is_down,
        );
        if !is_stopped && !is_scheduled {
            self.serve(id);
        }
    }
}
