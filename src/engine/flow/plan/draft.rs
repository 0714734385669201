//! A phase while it is being compiled.

use super::Compiler;
use crate::engine::ConnectionName;
use crate::engine::flow::phase::{
    Gate, Hop, Identity, Listener, Lists, Phase, Repair, Stream, Totals, Usage,
};
use crate::engine::flow::port::PortId;
use crate::engine::flow::route::Place;
use crate::engine::flow::route_load::RouteLoad;
use crate::engine::flow::step::{later, sooner};
use typed_index_collections::TiVec;

/// A large table is not kept, since emptying it would slow every small phase.
const KEPT_GUARDED_RATES: usize = 64;

pub(super) struct Draft {
    pub(super) phase: Phase,
    /// The phase's index in the plan.
    pub(super) number: u32,
    milestones: u32,
    samples: u32,
    milestone_streams: Vec<(u32, u32)>,
    listeners: Vec<(u32, Listener)>,
}

/// The place of each port among those of the phase that is being compiled.
#[derive(Default)]
pub(super) struct PortPlaces(TiVec<PortId, Option<u32>>);

impl PortPlaces {
    #[inline]
    pub(super) fn of(&mut self, port: PortId, ports: &mut Vec<PortId>) -> u32 {
        if self.0.get(port).is_none() {
            self.0.resize(2 * usize::from(port) + 1, None);
        }
        *self.0[port].get_or_insert_with(|| {
            ports.push(port);
            ports.len() as u32 - 1
        })
    }
}

impl Draft {
    pub(super) fn new(number: u32) -> Self {
        let phase = Phase {
            streams: Vec::new(),
            identities: Vec::new(),
            dependences: Vec::new(),
            repairs: Vec::new(),
            groups: Vec::new(),
            inputs: Vec::new(),
            hops: Vec::new(),
            ports: Vec::new(),
            usages: Vec::new(),
            gates: Vec::new(),
            milestones: Lists::new(0, Vec::new()),
            listeners: Lists::new(0, Vec::new()),
            randomness: Vec::new(),
            blockages: Vec::new(),
            watch: None,
            totals: Totals::default(),
        };
        Self {
            phase,
            number,
            milestones: 0,
            samples: 0,
            milestone_streams: Vec::new(),
            listeners: Vec::new(),
        }
    }

    pub(super) fn add_gate(&mut self) -> u32 {
        self.phase.gates.push(Gate::default());
        self.phase.gates.len() as u32 - 1
    }

    /// Gives a gate one more need, and returns who hears that it is met.
    pub(super) fn add_need(&mut self, gate: u32) -> Listener {
        self.phase.gates[gate as usize].needs += 1;
        let phase = self.number;
        Listener::Need { phase, gate }
    }

    pub(super) fn add_sender(&mut self, gate: u32) -> Listener {
        self.phase.gates[gate as usize].senders += 1;
        let phase = self.number;
        Listener::Sender { phase, gate }
    }

    pub(super) fn add_milestone(&mut self) -> u32 {
        self.milestones += 1;
        self.milestones - 1
    }

    pub(super) fn await_stream(&mut self, milestone: u32, stream: usize) {
        self.milestone_streams.push((milestone, stream as u32));
    }

    pub(super) fn listen(&mut self, milestone: u32, listener: Listener) {
        self.listeners.push((milestone, listener));
    }

    /// A milestone that is reached when the whole phase is delivered.
    pub(super) fn add_end(&mut self) -> u32 {
        let milestone = self.add_milestone();
        for stream in 0..self.phase.streams.len() {
            self.await_stream(milestone, stream);
        }
        milestone
    }

    /// Notes what the impairments on a route load mean for the stream that comes next.
    pub(super) fn note_faults(&mut self, route_load: &RouteLoad) {
        let Some(faults) = &route_load.route.faults else {
            return;
        };
        let totals = &mut self.phase.totals;
        totals.is_impaired = true;
        if faults.obstacle.is_none() {
            totals.worst_path_loss = totals.worst_path_loss.max(faults.loss);
        }
    }

    /// A number that keys the draws of a connection in one of a plan's two phases of sends to
    /// everyone.
    pub(super) fn number_for_sample(&mut self) -> u32 {
        self.samples += 1;
        2 * self.samples + self.number
    }

    pub(super) fn count_payload(&mut self, route_load: &RouteLoad) {
        let totals = &mut self.phase.totals;
        totals.payload = totals
            .payload
            .wrapping_add((route_load.bytes * route_load.messages) as u64);
    }

    pub(super) fn push(&mut self, stream: Stream, identity: Identity, repair: Repair) -> usize {
        let phase = &mut self.phase;
        if repair.loss > 0.0 {
            phase.repairs.resize(phase.streams.len(), Repair::default());
            phase.repairs.push(repair);
        }
        phase.streams.push(stream);
        phase.identities.push(identity);
        phase.streams.len() - 1
    }

    pub(super) fn finish(self) -> Phase {
        let mut phase = self.phase;
        phase.milestones = Lists::new(self.milestones as usize, self.milestone_streams);
        phase.listeners = Lists::new(self.milestones as usize, self.listeners);
        if !phase.repairs.is_empty() {
            phase.repairs.resize(phase.streams.len(), Repair::default());
        }
        let mut gate_times_s = vec![0.0; phase.gates.len()];
        let totals = &mut phase.totals;
        for (index, stream) in phase.streams.iter().enumerate() {
            let sending_s = stream.messages * stream.pace_s;
            let least_s = stream.lead_s + later(sending_s, stream.bottleneck_s) + stream.latency_s;
            totals.least_s = later(totals.least_s, least_s);
            let has_senders = phase.gates[stream.gate as usize].senders > 0;
            let soonest_s = if has_senders {
                stream.last_sender_s
            } else {
                sending_s
            };
            let gate_s = &mut gate_times_s[stream.gate as usize];
            *gate_s = later(*gate_s, soonest_s + stream.latency_s);
            let dependence = phase.dependences.get(index);
            let handling_s = dependence.map_or(0.0, |coupled| coupled.message_s + coupled.lag_s);
            let memory_s =
                later(stream.round_trip_s, stream.latency_s) + stream.lead_s + handling_s;
            totals.memory_s = later(totals.memory_s, 2.0 * memory_s);
        }
        let gate_times_s = gate_times_s.into_iter().filter(|&time_s| time_s > 0.0);
        totals.soonest_s = gate_times_s.reduce(f64::min).unwrap_or(0.0);
        phase.hops.shrink_to_fit();
        phase.streams.shrink_to_fit();
        phase.identities.shrink_to_fit();
        phase
    }
}

/// One connection's messages, as a stream is made of them.
pub(super) struct Sending<'l> {
    pub(super) route_load: &'l RouteLoad,
    /// Leads to the GPU that sends the messages on, if the sender lacks the NIC.
    pub(super) relay: Option<&'l RouteLoad>,
    /// The queue that the stream shares with others on its connection within a node.
    pub(super) queue: Option<PortId>,
    pub(super) number: Option<u32>,
    pub(super) name: ConnectionName,
    pub(super) is_lasting: bool,
    pub(super) gate: u32,
    /// The time that each message takes to reach the GPU which sends it on.
    pub(super) lead_s: f64,
    /// The library's time after each message's last byte.
    pub(super) delay_s: f64,
    /// How many messages the sender may have ready at a time.
    pub(super) backlog: f64,
}

impl Compiler<'_> {
    /// Adds a stream with its hops. Its `bottleneck_s` is left for `sum_usages`.
    pub(super) fn add_stream(&mut self, draft: &mut Draft, sending: &Sending<'_>) -> usize {
        let route_load = sending.route_load;
        let route = &route_load.route;
        let phase = &mut draft.phase;
        let first_hop = phase.hops.len() as u32;
        let bytes = later(route_load.wire_bytes, f64::MIN_POSITIVE.sqrt());
        if let Some(queue) = sending.queue {
            phase.hops.push(Hop {
                port: self.places.of(queue, &mut phase.ports),
                share: 1.0,
                depth: 0,
                begins_path: true,
                is_behind_queue: false,
                carries_resends: false,
            });
        }
        let mut crossings = 0.0;
        for route_load in sending.relay.into_iter().chain([route_load]) {
            crossings += route_load.crossings();
            for hop in &route_load.route.hops {
                phase.hops.push(Hop {
                    port: self.places.of(hop.port, &mut phase.ports),
                    share: (route_load.bytes_on(hop) / bytes) as f32,
                    depth: hop.depth,
                    begins_path: hop.place != Place::Switch,
                    is_behind_queue: sending.queue.is_some(),
                    carries_resends: route.is_outer() && hop.place != Place::Store,
                });
            }
        }
        let nic_hops = route.hops.iter().filter(|hop| hop.place == Place::Nic);
        phase.totals.has_branches |= nic_hops.count() > 1;
        let mut pace_s = route_load.pace_s();
        let latency_s = route_load.latency_s() + sending.delay_s;
        if let Some(relay) = sending.relay {
            pace_s = later(pace_s, relay.pace_s());
        }
        // The window that gives this pace has the same effect under a wait as the real one.
        let window = later(
            route.window_bytes / route_load.bytes,
            route_load.round_trip_s() / pace_s,
        );
        let stream = Stream {
            messages: route_load.messages,
            bytes,
            turn_bytes: bytes / f64::from(route.bundled),
            pace_s,
            window: sending.queue.map_or(window.min(f64::MAX), |_| f64::MAX),
            round_trip_s: route_load.round_trip_s(),
            lead_s: sending.lead_s,
            latency_s,
            bottleneck_s: 0.0,
            last_sender_s: 0.0,
            gate: sending.gate,
            hops: first_hop..phase.hops.len() as u32,
        };
        let identity = Identity {
            number: sending.number,
            connection: route.is_outer().then_some(sending.name),
            ends: route.is_outer().then_some(route.ends),
            is_lasting: sending.is_lasting,
            packets: route_load.packets,
            crossings,
            line_rate: route.line_rate,
        };
        for route_load in sending.relay.into_iter().chain([route_load]) {
            draft.note_faults(route_load);
        }
        let repair = route_load.repair(&self.fabric.scenario.transport, sending.backlog);
        let index = draft.push(stream, identity, repair);
        let phase = &mut draft.phase;
        phase
            .blockages
            .extend(route_load.blockage().map(|blockage| (index, blockage)));
        draft.count_payload(route_load);
        index
    }

    /// Adds up what the streams ask of each port, now that all are there. Tells each stream how
    /// long its busiest port needs for that.
    pub(super) fn sum_usages(&mut self, draft: &mut Draft) {
        let phase = &mut draft.phase;
        let ports = &self.routes.ports;
        let mut usages = vec![Usage::default(); phase.ports.len()];
        for stream in &phase.streams {
            let hops = phase.hops_of(stream);
            let nic = nic_port(hops).filter(|_| phase.streams.len() > 1);
            for hop in hops {
                let bytes = stream.bytes * f64::from(hop.share);
                let usage = &mut usages[hop.port as usize];
                usage.bytes += stream.messages * bytes;
                let mut rate = bytes / stream.pace_s;
                if let Some(guard) = nic.filter(|_| !hop.begins_path) {
                    let capacity = 1.0 / ports.link(phase.ports[guard as usize]).byte_s;
                    let passed = self.guarded_rates.entry((hop.port, guard)).or_default();
                    rate = sooner(rate, capacity - *passed);
                    *passed += rate;
                }
                usage.peak_rate += rate;
            }
        }
        self.guarded_rates.clear();
        self.guarded_rates.shrink_to(KEPT_GUARDED_RATES);
        let time_s = |(&port, usage): (&PortId, &Usage)| usage.bytes * ports.link(port).byte_s;
        let times_s: Vec<f64> = phase.ports.iter().zip(&usages).map(time_s).collect();
        for stream in &mut phase.streams {
            let hops = &phase.hops[stream.hops.start as usize..stream.hops.end as usize];
            let times_s = hops.iter().map(|hop| times_s[hop.port as usize]);
            stream.bottleneck_s = times_s.fold(0.0, later);
        }
        phase.usages = usages;
        for &port in &phase.ports {
            self.places.0[port] = None;
        }
    }
}

/// The port of a connection's NIC, if all its traffic passes one. The streams of a NIC cannot bring
/// more than its rate to any switch.
fn nic_port(hops: &[Hop]) -> Option<u32> {
    let first_switch = hops.iter().position(|hop| !hop.begins_path)?;
    let port = hops[first_switch - 1].port;
    let mut pairs = hops
        .windows(2)
        .filter(|pair| pair[0].begins_path && !pair[1].begins_path);
    pairs.all(|pair| pair[0].port == port).then_some(port)
}
