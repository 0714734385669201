//! What streams ask of a port: in one time step, or over their whole length.

use super::{PortId, Ports};
use crate::engine::flow::step::{Step, later, sooner};
use typed_index_collections::TiVec;

/// The traffic of one step at one port. Each field is a sum over streams. Only the bytes need
/// double precision, and the rest is laid out for vector instructions.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) bytes: f64,
    pub(crate) response: Response,
    pub(crate) edges: Edges,
}

/// How the traffic would answer a longer delay.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Response {
    /// The bytes that one more second of waiting would hold back, if all windows were full.
    pub(crate) elasticity: f32,
    /// Each stream's bytes, times the share of its window that is free.
    pub(crate) slack: f32,
    /// Each stream's bytes, times the rate of one of its connections.
    pub(crate) pressure: f32,
    /// The bytes that have crossed the port's link, and still wait in the next switch.
    pub(crate) held: f32,
}

/// The bytes and the rates of the streams that end within the step, and of those that begin in it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Edges {
    pub(crate) ending_bytes: f32,
    pub(crate) ending_rate: f32,
    pub(crate) late_bytes: f32,
    pub(crate) late_rate: f32,
}

impl Response {
    #[inline]
    pub(crate) fn add(&mut self, other: Self, factor: f32) {
        self.elasticity += factor * other.elasticity;
        self.slack += factor * other.slack;
        self.pressure += factor * other.pressure;
        self.held += factor * other.held;
    }
}

impl Edges {
    #[inline]
    pub(crate) fn add(&mut self, other: Self, factor: f32) {
        self.ending_bytes += factor * other.ending_bytes;
        self.ending_rate += factor * other.ending_rate;
        self.late_bytes += factor * other.late_bytes;
        self.late_rate += factor * other.late_rate;
    }
}

impl Load {
    /// Takes one user's `old` load out of the sum, and puts its `new` load in.
    #[inline]
    pub(crate) fn replace(&mut self, old: &Self, new: &Self) {
        self.bytes += new.bytes - old.bytes;
        self.response.add(old.response, -1.0);
        self.response.add(new.response, 1.0);
        self.edges.add(old.edges, -1.0);
        self.edges.add(new.edges, 1.0);
    }

    /// For how long the streams that begin within the step send, if there are any.
    #[inline]
    pub(super) fn late_s(&self, step: Step) -> Option<f64> {
        let Edges {
            late_bytes,
            late_rate,
            ..
        } = self.edges;
        (late_bytes > 0.0 && late_rate > 0.0)
            .then(|| sooner((late_bytes / late_rate).into(), step.length_s()))
    }

    /// The rate of arrivals at the end of the step.
    #[inline]
    pub(super) fn end_rate(&self, step: Step) -> f64 {
        self.steady_rate(step) + later(self.edges.late_rate.into(), 0.0)
    }

    /// The rate of the streams that send all through the step.
    #[inline]
    fn steady_rate(&self, step: Step) -> f64 {
        let edges = &self.edges;
        later(
            self.bytes - f64::from(edges.ending_bytes + edges.late_bytes),
            0.0,
        ) * step.per_s
    }

    /// What has arrived between the start of the step and `time_s`.
    #[inline]
    pub(super) fn bytes_by(&self, step: Step, time_s: f64) -> f64 {
        let edges = &self.edges;
        let elapsed_s = time_s - step.start_s;
        let ending = sooner(
            edges.ending_bytes.into(),
            f64::from(edges.ending_rate) * elapsed_s,
        );
        let late = f64::from(edges.late_bytes) - f64::from(edges.late_rate) * (step.end_s - time_s);
        let bytes = self.steady_rate(step) * elapsed_s + later(ending, 0.0) + later(late, 0.0);
        sooner(bytes, self.bytes)
    }

    /// The times within the step at which the rate of arrivals changes, in order.
    pub(super) fn bends_s(&self, step: Step) -> impl Iterator<Item = f64> {
        let ending_s = step.start_s + f64::from(self.edges.ending_bytes / self.edges.ending_rate);
        let late_s = step.end_s - self.late_s(step).unwrap_or(0.0);
        let bends = if late_s < ending_s {
            [late_s, ending_s]
        } else {
            [ending_s, late_s]
        };
        let is_within = move |&time_s: &f64| time_s > step.start_s && time_s < step.end_s;
        bends.into_iter().filter(is_within)
    }
}

/// Adds up bytes by port. Emptying it costs only as much as filling it did.
#[derive(Default)]
pub(crate) struct LoadSum {
    bytes: TiVec<PortId, f64>,
    used: Vec<PortId>,
}

impl LoadSum {
    #[inline]
    pub(crate) fn add(&mut self, port: PortId, bytes: f64) {
        if self.bytes.get(port).is_none() {
            self.bytes.resize(2 * usize::from(port) + 1, 0.0);
        }
        if self.bytes[port] == 0.0 && bytes > 0.0 {
            self.used.push(port);
        }
        self.bytes[port] += bytes;
    }

    /// How long a port needs for its bytes.
    #[inline]
    pub(crate) fn time_s(&self, port: PortId, ports: &Ports<'_>) -> f64 {
        self.bytes.get(port).copied().unwrap_or(0.0) * ports.link(port).byte_s
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (PortId, f64)> {
        self.used.iter().map(|&port| (port, self.bytes[port]))
    }

    pub(crate) fn clear(&mut self) {
        for port in self.used.drain(..) {
            self.bytes[port] = 0.0;
        }
    }
}
