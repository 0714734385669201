//! Adds what a stream sends in a step to the loads of its bottlenecks.

use super::{Own, Sweep};
use crate::engine::flow::port::{Edges, Response};
use crate::engine::flow::step::{later, sooner};

/// Sums of rates up to this stay finite in single precision.
const LARGEST: f64 = 1e30;
/// A stream that comes within this share of its messages has ended. Otherwise rounding could add up
/// to all its messages in a step that does not end it.
const ROUNDING: f64 = 1e-12;

impl<const IS_PLAIN: bool> Sweep<'_, '_, IS_PLAIN> {
    /// Lets a stream send at `rate`, and adds what it brings to each port. Its last message leaves
    /// at `final_rate`. A `coupled_window` is what its group keeps in flight for it.
    #[inline(always)]
    pub(super) fn post(
        &mut self,
        index: usize,
        own: Own,
        rate: f64,
        final_rate: f64,
        coupled_window: Option<f64>,
    ) {
        let step = self.step;
        let stream = &self.phase.streams[index];
        let progress = &mut self.transfer.progress[index];
        let open_s = step.end_s - progress.from_s;
        let left = later(stream.messages - progress.sent, 0.0);
        let mut advance = 0.0;
        if left > 0.0 {
            progress.rate = rate;
            advance = rate * open_s;
        }
        let ends = left > 0.0 && advance >= left - ROUNDING * stream.messages;
        if ends {
            advance = left;
            progress.sent_s = sooner(progress.from_s + left / final_rate, step.end_s);
        }
        let sent = stream.messages - left + advance;
        let wait_s = progress.wait_s;
        let is_late = progress.from_s > step.start_s;

        let mut resent_share = 0.0;
        if let Some(resent) = self.transfer.resent.get_mut(index).filter(|_| !IS_PLAIN) {
            resent.end = resent.start + own.resent_share * advance;
            resent_share = if sent > 0.0 { resent.end / sent } else { 0.0 };
        }
        let hops = self.bottlenecks.hops_of(index);
        if hops.is_empty() {
            return;
        }
        let sends = 1.0 + own.resent_share;
        let bytes = advance * stream.bytes * sends;
        let mean_rate = advance / open_s;
        let window = coupled_window.unwrap_or(own.window);
        let turnover = mean_rate / window;
        // A wait acts within the step only on a stream that sends more than its window in it.
        let elastic_bytes = bytes * f64::from(advance > window);
        let free_share = later(1.0 - (stream.round_trip_s + wait_s) * turnover, 0.0);
        let response = Response {
            elasticity: (elastic_bytes * turnover * later(own.queues, 1.0)) as f32,
            slack: (elastic_bytes * free_share * f64::from(coupled_window.is_none())) as f32,
            pressure: (bytes * mean_rate * stream.turn_bytes * sends) as f32,
            held: 0.0,
        };
        let edge = |is_there: bool| {
            let weight = f32::from(is_there);
            [bytes, rate * stream.bytes * sends]
                .map(|amount| weight * sooner(amount, LARGEST) as f32)
        };
        let [ending_bytes, ending_rate] = edge(ends && !is_late);
        let [late_bytes, late_rate] = edge(is_late && !ends);
        let edges = Edges {
            ending_bytes,
            ending_rate,
            late_bytes,
            late_rate,
        };
        let mut arrived = sent;
        let mut first = 0;
        for (place, hop) in hops.iter().enumerate() {
            let resends = resent_share * f64::from(hop.carries_resends);
            let message_bytes = f64::from(hop.share) * stream.bytes * (1.0 + resends);
            let sum = &mut self.loads[hop.port as usize];
            sum.response.add(response, hop.share);
            if IS_PLAIN || step.is_coarse {
                sum.bytes += sent * message_bytes;
                sum.edges.add(edges, hop.share);
                continue;
            }
            if hop.begins_path {
                arrived = sent;
                first = place;
            }
            sum.bytes += arrived * message_bytes;
            if arrived == sent {
                sum.edges.add(edges, hop.share);
            } else if is_late && arrived > sent - advance {
                let late_bytes = late_bytes * (1.0 - (sent - arrived) / advance) as f32;
                sum.edges.add(
                    Edges {
                        late_bytes,
                        ..edges
                    },
                    hop.share,
                );
            }
            let leads_on = hops.get(place + 1).is_some_and(|next| !next.begins_path);
            let is_needed = leads_on || (self.has_flow_control && !hop.begins_path);
            if is_needed && self.delays[hop.port as usize].wait_s > 0.0 {
                let entry_s = self.entry_s(&hops[first..=place]);
                let passed = sooner(self.transfer.sent_by(step, index, entry_s), arrived);
                if !hop.begins_path {
                    let feeder = &mut self.loads[hops[place - 1].port as usize];
                    feeder.response.held += ((arrived - passed) * message_bytes) as f32;
                }
                arrived = passed;
            }
        }
    }
}
