//! Advances a tree or a chain, each stream after those whose messages it passes on.

use super::Sweep;
use crate::engine::flow::step::{later, sooner};
use crate::engine::flow::transfer::NEVER;
use std::ops::Range;

impl<const IS_PLAIN: bool> Sweep<'_, '_, IS_PLAIN> {
    pub(super) fn advance_pipeline(&mut self, streams: Range<usize>) {
        let step = self.step;
        for index in streams {
            let transfer = &*self.transfer;
            let inputs = self.phase.inputs_of(index);
            let mut opens_s = 0.0;
            if transfer.progress[index].began_s >= step.start_s {
                let heads_s = inputs.clone().map(|input| transfer.heads[input].usable_s);
                opens_s = heads_s.fold(transfer.opens_s(index), later);
            }
            let Some(mut own) = self.begin(index, opens_s) else {
                if !self.transfer.progress[index].is_done {
                    self.transfer.heads[index].usable_s = NEVER;
                }
                continue;
            };
            let transfer = &*self.transfer;
            let stream = &self.phase.streams[index];
            let dependence = &self.phase.dependences[index];
            let progress = &transfer.progress[index];
            let message_s = self.message_s(index, &own);
            let mut rate = own.rate;
            if progress.sent < stream.messages {
                if dependence.slots < stream.messages {
                    let loop_s = stream.lead_s + stream.latency_s + message_s;
                    own.rate = sooner(own.rate, self.looped_rate(index, loop_s, dependence.slots));
                    own.window = sooner(own.window, dependence.slots);
                }
                let mut usable = NEVER;
                for input in inputs {
                    let delay_s = self.phase.streams[input].latency_s + stream.lead_s + message_s;
                    usable = sooner(usable, self.usable(input, delay_s, own.added_s));
                }
                // The stream began when its first message was usable.
                let advance = later(later(usable, 1.0) - progress.sent, 0.0);
                rate = sooner(own.rate, advance / (step.end_s - progress.from_s));
            }
            self.post(index, own, rate, own.rate, None);
            self.follow_head(index, message_s);
        }
    }

    /// Finds when the first message of a pipeline's stream can be used, if that is not past.
    fn follow_head(&mut self, index: usize, message_s: f64) {
        let step = self.step;
        let progress = &self.transfer.progress[index];
        let head = &mut self.transfer.heads[index];
        let latency_s = self.phase.streams[index].latency_s;
        if progress.began_s >= step.start_s || head.sent_s >= step.start_s {
            // Until the message has left, its time follows the stream's present share.
            head.sent_s = later(progress.began_s + message_s, step.start_s);
        } else if head.usable_s - latency_s <= step.start_s {
            return;
        }
        // The data that leaves the last queue during the step left the sender between these times.
        let first_s = step.start_s - progress.start_wait_s;
        let last_s = step.end_s - progress.wait_s;
        head.usable_s = if head.sent_s > last_s {
            NEVER
        } else {
            let share = later((head.sent_s - first_s) / (last_s - first_s), 0.0);
            later(step.start_s + share * step.length_s(), head.sent_s) + latency_s
        };
    }
}
