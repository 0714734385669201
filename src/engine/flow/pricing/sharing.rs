//! What the streams of one phase cost each other, in pace and in transit time.

use super::Pricer;
use super::overlap::Overlaps;
use super::phase::{Phase, Routed};
use super::timetable::Timetable;
use crate::engine::Plan;
use crate::engine::flow::chain::{Chain, Coupling, Interval};

/// How often the streams of pipelines are timed again, with the crowd that the last timing gave.
const OVERLAP_ROUNDS: usize = 3;

/// On a node's connection that is never idle, a ring's message waits for this many of the other
/// channels' pauses. It was fitted to the chunk level.
const PAUSES_MET: f64 = 2.0;

/// The ends of a long pipeline meet this share of the crowd. With the next figure's slices for each
/// stage, they are halfway from all of it to that. Both were fitted to the chunk level.
const LEAST_CROWD_MET: f64 = 0.2;
const HALVING_LENGTH: f64 = 0.7;

impl Pricer<'_> {
    /// Slows each stream of some pipelines by those that use its ports at the same time.
    pub(super) fn share_in_time(
        &mut self,
        plan: &Plan,
        phase: &Phase,
        timetable: &Timetable,
        chains: &mut [Chain],
    ) {
        let ports = &self.routes.ports;
        let overlaps = Overlaps::new(phase, ports, &self.crowd, &mut self.port_numbers);
        let mut periods_s = vec![0.0; phase.streams.len()];
        for round in 0..OVERLAP_ROUNDS {
            let intervals: Vec<Interval> = chains.iter().flat_map(Chain::intervals).collect();
            let crowded_s = overlaps.crowded_s(&intervals);
            for (chain, part) in chains.iter_mut().zip(&phase.parts) {
                let messages = f64::from(chain.messages);
                let met_share = share_of_crowd_met(chain);
                for (stage, index) in chain.stages.iter_mut().zip(part.clone()) {
                    let needs = timetable.of(phase.streams[index]);
                    let mut period_s = needs.alone_s.max(f64::from(crowded_s[index]) / messages);
                    if round > 0 {
                        // Halfway steps keep the rounds from swinging to and fro.
                        period_s = period_s.midpoint(periods_s[index]);
                    }
                    periods_s[index] = period_s;
                    let busy_share = (messages * period_s / intervals[index].length_s()).min(1.0);
                    *stage = needs.unhindered_stage(plan);
                    stage.period_s = stage.period_s.max(period_s);
                    stage.transit_s += met_share * busy_share * (period_s - needs.alone_s);
                }
            }
        }
    }
}

/// The share of a port's other users that hold up a pipeline's first and last slices.
///
/// In a long pipeline most of them begin after the first has passed, or end before the last comes.
fn share_of_crowd_met(chain: &Chain) -> f64 {
    let length = f64::from(chain.messages - 1) / (HALVING_LENGTH * f64::from(chain.depth()));
    LEAST_CROWD_MET + (1.0 - LEAST_CROWD_MET) / (1.0 + length * length)
}

/// Slows the streams of a part that all run from its start to its end, as in a ring.
pub(super) fn share_throughout(
    plan: &Plan,
    chain: &mut Chain,
    streams: &[Routed],
    timetable: &Timetable,
) {
    let pause_s = plan.choice.software.pause.seconds();
    let step_messages = f64::from(chain.step_messages);
    for (stage, &routed) in chain.stages.iter_mut().zip(streams) {
        let needs = timetable.of(routed);
        stage.period_s = needs.crowded_s.max(needs.spacing_s(plan));
        // The channels of a node share a connection and pause together. Between nodes, other
        // connections fill the pause.
        let own_s = if needs.is_outer {
            needs.alone_s
        } else {
            needs.crowded_s
        };
        stage.paused_step_s = step_messages * own_s + pause_s;
    }

    let pace_s = chain.steady_s(0..chain.messages) / f64::from(chain.messages);
    let starts_together = chain.messages == 1 || chain.coupling == Coupling::Barrier;
    let paused_share = f64::from(chain.paused_messages) / f64::from(chain.messages);
    for (stage, &routed) in chain.stages.iter_mut().zip(streams) {
        let needs = timetable.of(routed);
        let others_s = needs.crowded_s - needs.alone_s;
        if starts_together {
            stage.transit_s += others_s;
        } else if others_s > 0.0 && needs.is_outer {
            stage.transit_s += others_s * needs.crowded_s / pace_s;
        } else if others_s > 0.0 {
            // On their shared connection the channels fall into line, and only their pauses meet.
            let busy_share = (needs.crowded_s + paused_share * pause_s / step_messages) / pace_s;
            let own_share = needs.alone_s / needs.crowded_s;
            let one_pause_s = paused_share * pause_s * own_share;
            stage.transit_s += busy_share.min(1.0) * (1.0 - own_share) * PAUSES_MET * one_pause_s;
        }
    }
}
