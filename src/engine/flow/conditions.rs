//! Tells apart the states that impairments put the fabric in, so that costs are worked out once
//! for each and a flapping link finds them again.

use super::cost::Cost;
use super::pricing::Costs;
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
    /// Whether costs that were worked out under `earlier` still hold.
    pub(super) fn keep(self, earlier: Self, is_impaired: bool) -> bool {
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

struct Entry {
    conditions: Conditions,
    is_impaired: bool,
    costs: Costs,
}

/// The costs of one plan under the conditions that it last met.
#[derive(Default)]
pub(super) struct CostCache {
    entries: SmallVec<[Entry; 1]>,
}

impl CostCache {
    pub(super) fn get(&self, present: Conditions) -> Option<&Costs> {
        let holds = |entry: &&Entry| present.keep(entry.conditions, entry.is_impaired);
        self.entries.iter().find(holds).map(|entry| &entry.costs)
    }

    pub(super) fn insert(&mut self, conditions: Conditions, costs: Costs) {
        if self.entries.len() == KEPT_STATES {
            self.entries.remove(0);
        }
        self.entries.push(Entry {
            conditions,
            is_impaired: costs.iter().any(|cost: &Rc<Cost>| cost.totals.is_impaired),
            costs,
        });
    }
}
