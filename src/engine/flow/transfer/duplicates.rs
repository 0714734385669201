//! Timeouts that run out although nothing is lost, because a fixed timeout is shorter than a queue.
//!
//! Under go-back-N the sender then sends again all that is in flight. The acknowledgements of those
//! duplicates acknowledge nothing new, so the silence comes back for as long as the round trip
//! outlasts the timeout. The duplicates lengthen the queues, which may end in the sender giving up.
//! Selective repeat only probes with one packet, which costs no time, but uses up the retries all
//! the same.

use super::{Resent, Transfer};
use crate::engine::flow::step::{Step, sooner};
use crate::fabric::Backoff;
use crate::scenario::Recovery;
use crate::topology::Ends;

impl Transfer {
    /// Finds each stream's duplicates for the next step, from its round trip in the step that ends.
    /// This comes before the commit. Returns the ends of a connection that gives up.
    pub(crate) fn time_out_early(
        &mut self,
        backoff: Backoff,
        recovery: Recovery,
        step: Step,
    ) -> Option<Ends> {
        let timeout_s = backoff.first.seconds();
        for (index, stream) in self.phase.streams.iter().enumerate() {
            let progress = &self.progress[index];
            let deviation = self.deviation.get(index).copied().unwrap_or_default();
            let unqueued_s = stream.round_trip_s + deviation.jitter_s;
            let round_trip_s = unqueued_s + progress.wait_s;
            let was_silent = self
                .resent
                .get(index)
                .is_some_and(|resent| resent.duplicates > 0.0);
            if progress.is_done
                || progress.began_s > step.end_s
                || !(was_silent || round_trip_s > timeout_s)
            {
                continue;
            }
            let Some(ends) = self.phase.identities[index].ends else {
                continue;
            };
            // The longest time without an acknowledgement. A full window brings them evenly.
            let age_s = step.end_s - progress.began_s;
            let mut silence_s = 0.0;
            if was_silent {
                silence_s = round_trip_s;
            } else if self.departure_s(step, index, step.end_s - unqueued_s) <= progress.began_s {
                // The first packet is not acknowledged yet.
                silence_s = age_s;
            } else if age_s - step.length_s() <= unqueued_s {
                silence_s = unqueued_s;
            }
            let is_go_back_n = self
                .phase
                .repairs
                .get(index)
                .is_some_and(|repair| repair.backlog > 0.0);
            self.resent.resize(self.progress.len(), Resent::default());
            if is_go_back_n {
                // After a NAK the next feedback is the acknowledgement of the resend.
                let naks = self.naks(index) * sooner(progress.sent, stream.messages);
                if naks - self.resent[index].naks >= 1.0 {
                    self.resent[index].naks = naks.floor();
                    silence_s = round_trip_s;
                }
            }
            let mut timeouts = 0;
            while timeouts < backoff.most_in_a_row()
                && backoff.total(timeouts + 1).seconds() < silence_s
            {
                timeouts += 1;
            }
            if timeouts == backoff.most_in_a_row() {
                return Some(ends);
            }
            if recovery == Recovery::GoBackN {
                self.has_needless_timeouts |= timeouts > 0;
                self.resent[index].duplicates = timeouts.into();
            }
            self.timeouts += f64::from(timeouts) * step.length_s() / round_trip_s;
        }
        None
    }
}
