//! Tells apart the states that impairments put the fabric in, so that a plan is compiled once
//! for each and a flapping link finds it again.

use super::plan::Compiled;
use crate::event::id_type;
use crate::scenario::{Impairment, Scenario};
use crate::units::Instant;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::rc::Rc;

/// A flapping link has four states: up or down, with routing aware of that or not.
const KEPT_STATES: usize = 4;

id_type! {
    /// A set of impairments.
    struct SetId;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Conditions {
    active: SetId,
    /// The outages that routing goes round.
    avoided: SetId,
}

impl Conditions {
    /// Whether a plan that was compiled under `earlier` still holds.
    fn keep(self, earlier: Self, is_impaired: bool) -> bool {
        self.avoided == earlier.avoided && (self.active == earlier.active || !is_impaired)
    }
}

pub(super) struct ConditionLog<'a> {
    impairments: &'a [Impairment],
    sets: FxHashMap<Vec<bool>, SetId>,
    pub(super) present: Conditions,
}

impl<'a> ConditionLog<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Self {
        let mut log = Self {
            impairments: &scenario.impairments,
            sets: FxHashMap::default(),
            present: Conditions {
                active: 0.into(),
                avoided: 0.into(),
            },
        };
        log.follow_clock(Instant::START);
        log.avoid_links_down_at(Instant::START);
        log
    }

    pub(super) fn follow_clock(&mut self, now: Instant) {
        self.present.active = self.set_of(|impairment| impairment.is_active(now));
    }

    pub(super) fn avoid_links_down_at(&mut self, time: Instant) {
        self.present.avoided =
            self.set_of(|impairment| impairment.down && impairment.is_active(time));
    }

    fn set_of(&mut self, is_in_set: impl Fn(&Impairment) -> bool) -> SetId {
        let next = self.sets.len().into();
        *self
            .sets
            .entry(self.impairments.iter().map(is_in_set).collect())
            .or_insert(next)
    }
}

/// One plan, compiled under the conditions that it last met.
#[derive(Default)]
pub(super) struct Versions {
    entries: SmallVec<[(Conditions, Rc<Compiled>); 1]>,
}

impl Versions {
    pub(super) fn get(&self, present: Conditions) -> Option<Rc<Compiled>> {
        let mut entries = self.entries.iter();
        let entry = entries.find(|(earlier, plan)| present.keep(*earlier, plan.is_impaired))?;
        Some(Rc::clone(&entry.1))
    }

    pub(super) fn insert(&mut self, conditions: Conditions, plan: Rc<Compiled>) {
        if self.entries.len() == KEPT_STATES {
            self.entries.remove(0);
        }
        self.entries.push((conditions, plan));
    }
}
