//! DCQCN: each connection has the packet level's controller, and draws its marks from the queues.

use super::Transfer;
use crate::engine::ConnectionName;
use crate::engine::dcqcn::Dcqcn;
use crate::engine::flow::port::{PortId, Ports};
use crate::engine::flow::step::{Step, instant, later, sooner};
use crate::event::{Key, Purpose, Random};
use crate::fabric::Fabric;
use crate::scenario::CongestionControl;
use crate::units::{Instant, Rate};
use rand::RngExt;
use rand_distr::Exp1;
use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

/// The rate limit of one stream.
#[derive(Default)]
pub(super) struct Throttle {
    controller: Option<Box<Dcqcn>>,
    /// The least time for a byte.
    pub(super) byte_s: f64,
    /// The messages that had left the last queue at the end of the last step.
    arrived: f64,
}

/// The controllers of idle connections, and the marks of a run.
pub(crate) struct Throttles {
    idle: FxHashMap<ConnectionName, Box<Dcqcn>>,
    /// The queue lengths at which each port starts to mark, and marks every packet.
    thresholds: TiVec<PortId, Option<[f64; 2]>>,
    /// For each port, the share of the packets that it has marked in the last step.
    marked_shares: TiVec<PortId, f64>,
    random: Random,
    pub(crate) marks: f64,
    /// Whether any port has marked in the last step.
    is_marking: bool,
}

impl Throttles {
    /// There are none without DCQCN.
    pub(crate) fn new(fabric: &Fabric<'_>, run: Key) -> Option<Self> {
        let control = fabric.scenario.transport.congestion_control;
        (control == CongestionControl::Dcqcn).then(|| Self {
            idle: FxHashMap::default(),
            thresholds: TiVec::new(),
            marked_shares: TiVec::new(),
            random: run.purpose(Purpose::Marking).random(),
            marks: 0.0,
            is_marking: false,
        })
    }

    /// Finds how many packets each port has marked in the step that ends.
    pub(crate) fn read_queues(&mut self, fabric: &Fabric<'_>, ports: &Ports<'_>) {
        for port in (self.thresholds.len()..ports.len()).map(PortId::from) {
            self.thresholds.push(ports.link(port).id.map(|link| {
                let thresholds = fabric.thresholds(link).times(fabric.port_of(link).1.into());
                [thresholds.mark_from, thresholds.mark_all]
            }));
            self.marked_shares.push(0.0);
        }
        let most = fabric.scenario.transport.dcqcn.pmax.0;
        self.is_marking = false;
        for &port in ports.in_step() {
            let Some([from, all]) = self.thresholds[port] else {
                continue;
            };
            let marked = |bytes: f64| match bytes {
                _ if bytes <= from => 0.0,
                _ if bytes > all => 1.0,
                _ => most * (bytes - from) / (all - from),
            };
            let gauge = &ports.gauges[port];
            let share = marked(gauge.start_bytes).midpoint(marked(gauge.bytes));
            self.marked_shares[port] = share;
            self.is_marking |= share > 0.0;
        }
    }
}

impl Transfer {
    /// Takes over the controllers of the transfer's connections.
    pub(crate) fn take_throttles(&mut self, throttles: &mut Throttles, now: Instant) {
        self.throttles
            .resize_with(self.progress.len(), Throttle::default);
        for (throttle, identity) in self.throttles.iter_mut().zip(&self.phase.identities) {
            if let Some(name) = identity.connection.filter(|_| identity.is_lasting)
                && let Some(mut controller) = throttles.idle.remove(&name)
            {
                controller.run_timers(now);
                throttle.byte_s = controller.rate().map_or(0.0, |rate| 1.0 / rate.0);
                throttle.controller = Some(controller);
            }
        }
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.throttles.iter().any(|throttle| throttle.byte_s > 0.0)
    }

    pub(crate) fn return_throttles(&mut self, throttles: &mut Throttles) {
        for (throttle, identity) in self.throttles.drain(..).zip(&self.phase.identities) {
            if let Some(name) = identity.connection.filter(|_| identity.is_lasting)
                && let Some(controller) = throttle.controller
            {
                throttles.idle.insert(name, controller);
            }
        }
    }

    /// Tells each controller of its marks in the step that ends. This comes before the commit.
    pub(crate) fn feed_throttles(
        &mut self,
        fabric: &Fabric<'_>,
        throttles: &mut Throttles,
        step: Step,
    ) {
        let settings = &fabric.scenario.transport.dcqcn;
        for index in 0..self.throttles.len() {
            let progress = &self.progress[index];
            let identity = &self.phase.identities[index];
            if progress.is_done || progress.began_s > step.end_s || identity.connection.is_none() {
                continue;
            }
            let stream = &self.phase.streams[index];
            let mut marks = 0.0;
            let arrived = self.sent_by(step, index, step.end_s - progress.wait_s);
            let arrived = sooner(arrived, stream.messages);
            if throttles.is_marking {
                let hops = self.bottlenecks.hops_of(index).iter();
                let marked_shares = hops.map(|hop| {
                    let port = self.bottlenecks.ports[hop.port as usize];
                    throttles.marked_shares[port] * f64::from(hop.share)
                });
                let packets = (arrived - self.throttles[index].arrived) * identity.packets;
                marks = later(packets, 0.0) * sooner(marked_shares.sum(), 1.0);
            }
            let throttle = &mut self.throttles[index];
            throttle.arrived = later(throttle.arrived, arrived);
            if marks > 0.0 {
                throttles.marks += marks;
                let gap_s = step.length_s() / marks;
                let mut time_s = step.start_s + gap_s * throttles.random.sample::<f64, _>(Exp1);
                while time_s < step.end_s {
                    let controller = throttle.controller.get_or_insert_with(|| {
                        Box::new(Dcqcn::new(settings, Rate(identity.line_rate)))
                    });
                    controller.run_timers(instant(time_s));
                    controller.take_mark(instant(time_s));
                    // Further marks within one of alpha's periods change nothing.
                    let next_s = gap_s * throttles.random.sample::<f64, _>(Exp1);
                    time_s += later(next_s, settings.alpha_period.seconds());
                }
            }
            if let Some(controller) = &mut throttle.controller {
                controller.run_timers(instant(step.end_s));
                throttle.byte_s = controller.rate().map_or(0.0, |rate| 1.0 / rate.0);
            }
        }
    }
}
