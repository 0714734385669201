//! Joins the phases of a plan to its members and to each other.

use super::Compiled;
use super::draft::Draft;
use crate::collective::{Actor, Stream};
use crate::engine::Plan;
use crate::engine::flow::phase::{Listener, Lists};
use rustc_hash::FxHashMap;
use std::rc::Rc;

pub(super) struct Wiring {
    members: u32,
    has_barriers: bool,
    drafts: Vec<Draft>,
    entries: Vec<(u32, Listener)>,
    awaited: Vec<u32>,
    /// For each stream of the schedule, its phase and its place there.
    places: Vec<(u32, u32)>,
    /// The milestones of the streams whose ends others wait for.
    stream_milestones: FxHashMap<u32, u32>,
    /// For each member, its milestone in the present phase and in the one before.
    milestones: Vec<Option<u32>>,
    earlier_milestones: Vec<Option<u32>>,
    /// For each member and then for all switches, the gate of its sends in the present phase.
    gates: Vec<Option<u32>>,
}

impl Wiring {
    pub(super) fn new(plan: &Plan) -> Self {
        let members = plan.schedule.members;
        Self {
            members,
            has_barriers: plan.call.barrier,
            drafts: Vec::new(),
            entries: Vec::new(),
            awaited: vec![0; members as usize],
            places: vec![(0, 0); plan.schedule.streams.len()],
            stream_milestones: FxHashMap::default(),
            milestones: vec![None; members as usize],
            earlier_milestones: Vec::new(),
            gates: Vec::new(),
        }
    }

    /// Under barriers, all streams of the phase have its first gate. That opens when every member
    /// is there and the phase before is delivered.
    pub(super) fn next_draft(&mut self) -> Draft {
        let members = self.members as usize;
        self.earlier_milestones = std::mem::replace(&mut self.milestones, vec![None; members]);
        self.gates = vec![None; members + 1];
        let mut draft = Draft::new(self.drafts.len() as u32);
        if self.has_barriers {
            let gate = draft.add_gate();
            for member in 0..self.members {
                self.entries.push((member, draft.add_need(gate)));
            }
            if let Some(earlier) = self.drafts.last_mut() {
                let end = earlier.add_end();
                earlier.listen(end, draft.add_need(gate));
            }
        }
        draft
    }

    pub(super) fn add(&mut self, draft: Draft) {
        self.drafts.push(draft);
    }

    /// The place of one of the schedule's streams in its phase.
    pub(super) fn place_of(&self, stream: u32) -> u32 {
        self.places[stream as usize].1
    }

    pub(super) fn set_place(&mut self, draft: &Draft, stream: u32, place: usize) {
        self.places[stream as usize] = (draft.number, place as u32);
    }

    /// The gate of a stream with one receiver.
    pub(super) fn gate_of_stream(&mut self, draft: &mut Draft, stream: &Stream) -> u32 {
        let mut ends = stream
            .needs
            .iter()
            .filter(|need| need.lag().is_none())
            .peekable();
        if self.has_barriers || ends.peek().is_none() {
            return self.gate_of_sender(draft, stream.from);
        }
        let gate = draft.add_gate();
        self.entries.push((stream.from, draft.add_need(gate)));
        for need in ends {
            let (phase, place) = self.places[need.counter as usize];
            let earlier = &mut self.drafts[phase as usize];
            let milestone = self
                .stream_milestones
                .entry(need.counter)
                .or_insert_with(|| {
                    let milestone = earlier.add_milestone();
                    earlier.await_stream(milestone, place as usize);
                    milestone
                });
            earlier.listen(*milestone, draft.add_need(gate));
        }
        gate
    }

    /// The gate that opens when an actor enters. Switches are there from the beginning.
    fn gate_of_sender(&mut self, draft: &mut Draft, sender: Actor) -> u32 {
        if self.has_barriers {
            return 0;
        }
        *self.gates[sender.min(self.members) as usize].get_or_insert_with(|| {
            let gate = draft.add_gate();
            if sender < self.members {
                self.entries.push((sender, draft.add_need(gate)));
            }
            gate
        })
    }

    /// A gate for sends to everyone, at which each of these members releases its share. After the
    /// first phase, a member does that once it has received all of the phase before.
    pub(super) fn gate_of_senders(&mut self, draft: &mut Draft, senders: &[u32]) -> u32 {
        if self.has_barriers {
            return 0;
        }
        let gate = draft.add_gate();
        for &sender in senders {
            let release = match senders {
                [_] => draft.add_need(gate),
                _ => draft.add_sender(gate),
            };
            match self
                .drafts
                .last_mut()
                .zip(self.earlier_milestones[sender as usize])
            {
                Some((earlier, milestone)) => {
                    earlier.listen(milestone, release);
                    self.entries.push((sender, draft.add_need(gate)));
                }
                None => self.entries.push((sender, release)),
            }
        }
        gate
    }

    /// An actor that is a member does not finish before this stream is delivered.
    pub(super) fn await_stream(&mut self, draft: &mut Draft, actor: Actor, stream: usize) {
        if actor >= self.members {
            return;
        }
        let milestone = self.milestones[actor as usize].unwrap_or_else(|| {
            let milestone = draft.add_milestone();
            self.await_milestone(draft, actor, milestone);
            milestone
        });
        self.milestones[actor as usize] = Some(milestone);
        draft.await_stream(milestone, stream);
    }

    pub(super) fn await_milestone(&mut self, draft: &mut Draft, member: u32, milestone: u32) {
        draft.listen(milestone, Listener::Member(member));
        self.awaited[member as usize] += 1;
    }

    pub(super) fn finish(self) -> Compiled {
        let drafts = self.drafts.into_iter();
        let phases: Vec<_> = drafts.map(|draft| Rc::new(draft.finish())).collect();
        Compiled {
            is_impaired: phases.iter().any(|phase| phase.totals.is_impaired),
            phases,
            entries: Lists::new(self.members as usize, self.entries),
            awaited: self.awaited,
        }
    }
}
