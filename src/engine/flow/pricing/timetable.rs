//! How long one message of each stream of a phase takes, alone and in the crowd.

use super::Pricer;
use super::phase::{LegId, Phase, Routed};
use crate::collective::RELAY_BYTES;
use crate::engine::Plan;
use crate::engine::flow::chain::Stage;
use crate::engine::flow::leg::Leg;
use typed_index_collections::TiVec;

/// What one message needs, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// How long it keeps its connection busy, if it meets no other.
    pub(super) alone_s: f64,
    /// From its start until the receiver can use it, if it meets no other.
    pub(super) transit_s: f64,
    /// How long it keeps its connection busy if all traffic of the phase moves at once.
    pub(super) crowded_s: f64,
    pub(super) is_outer: bool,
}

impl Needs {
    /// The least time that the library's software leaves between two messages.
    #[inline]
    pub(super) fn spacing_s(self, plan: &Plan) -> f64 {
        plan.choice.software.spacing.get(self.is_outer).seconds()
    }

    /// The stage of a stream whose messages meet no others.
    #[inline]
    pub(super) fn unhindered_stage(self, plan: &Plan) -> Stage {
        let delay = plan.choice.software.delay.get(self.is_outer);
        Stage {
            period_s: self.alone_s.max(self.spacing_s(plan)),
            paused_step_s: 0.0,
            transit_s: self.transit_s + delay.seconds(),
        }
    }
}

/// The needs of each leg of a phase.
pub(super) struct Timetable(TiVec<LegId, Needs>);

impl Timetable {
    #[inline]
    pub(super) fn of(&self, routed: Routed) -> Needs {
        let mut needs = self.0[routed.main];
        if let Some(relay) = routed.relay.map(|relay| self.0[relay]) {
            needs.alone_s = needs.alone_s.max(relay.alone_s);
            needs.crowded_s = needs.crowded_s.max(relay.crowded_s);
            needs.transit_s += relay.transit_s;
        }
        needs
    }
}

impl Pricer<'_> {
    pub(super) fn timetable(&self, plan: &Plan, phase: &Phase) -> Timetable {
        let needs_of = |leg: &Leg| {
            let times = leg.times(&self.routes.ports, &self.crowd, leg.messages);
            let alone_s = if leg.messages == 1.0 {
                leg.windowed_sending_s(times.alone_s)
            } else {
                times.alone_s.max(leg.windowed_period_s())
            };
            Needs {
                alone_s,
                transit_s: leg.windowed_sending_s(times.alone_s) + times.latency_s,
                crowded_s: alone_s.max(times.shared_s),
                is_outer: leg.route.is_outer(),
            }
        };
        let mut timetable: TiVec<LegId, Needs> = phase.legs.iter().map(needs_of).collect();
        for routed in &phase.streams {
            // A direct send is passed on as soon as the relay has its first part.
            if let Some(relay) = routed.relay
                && routed.stream(plan).lane.channel().is_none()
            {
                let leg = &phase.legs[relay];
                let times = leg.times_alone(&self.routes.ports);
                let first_share = (RELAY_BYTES as f64 / leg.bytes).min(1.0);
                timetable[relay].transit_s = first_share * times.alone_s + times.latency_s;
            }
        }
        Timetable(timetable)
    }
}
