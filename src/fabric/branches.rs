//! The parts of the graph of classes that are trees, where a route needs no search.
//!
//! A healthy Clos folds into one tree: leaves hang from their pod's spines, and those from the
//! cores. A search from each leaf would take time in the square of the cluster's size.

use super::pools::{ClassId, Pools};
use smallvec::{SmallVec, smallvec};
use typed_index_collections::TiVec;

/// The classes on a way, in order.
pub(super) type Classes = SmallVec<[ClassId; 8]>;

pub(super) struct Branches {
    /// For each class that forwards, the one through which it reaches all that is not below it.
    parents: TiVec<ClassId, Option<ClassId>>,
    /// The pools that a search visits, or zero if all classes lie in trees and none is needed.
    pub(super) search_steps: usize,
}

impl Branches {
    /// Takes away classes that have a single neighbour, for as long as there are any.
    pub(super) fn new(pools: &Pools) -> Self {
        let forwarding = (0..pools.forwarding_classes).map(ClassId::from);
        let neighbours: TiVec<ClassId, Vec<ClassId>> = forwarding
            .clone()
            .map(|class| neighbours(pools, class))
            .collect();
        let mut degrees: TiVec<ClassId, usize> = neighbours.iter().map(Vec::len).collect();
        let mut parents: TiVec<ClassId, Option<ClassId>> = vec![None; degrees.len()].into();
        let mut pending: Vec<ClassId> = forwarding.filter(|&class| degrees[class] == 1).collect();
        let mut next = 0;
        while let Some(&class) = pending.get(next) {
            next += 1;
            let mut others = neighbours[class].iter().copied();
            // The last class of a tree has no neighbour left, and is its root.
            let Some(parent) = others.find(|&other| parents[other].is_none()) else {
                continue;
            };
            parents[class] = Some(parent);
            degrees[parent] -= 1;
            if degrees[parent] == 1 {
                pending.push(parent);
            }
        }
        let has_cycles = degrees.iter().any(|&degree| degree > 1);
        let search_steps = if has_cycles {
            neighbours.iter().map(Vec::len).sum()
        } else {
            0
        };
        Self {
            parents,
            search_steps,
        }
    }

    /// The only way from a NIC or switch to a NIC, from the first switches to the last, if both hang from one
    /// tree.
    pub(super) fn way(&self, pools: &Pools, source: ClassId, target: ClassId) -> Option<Classes> {
        if pools.classes[target].forwards {
            return None;
        }
        let mut way = self.ancestors(pools, source)?;
        let mut down = self.ancestors(pools, target)?;
        if way.last() != down.last() {
            return None;
        }
        let mut turn = None;
        while !way.is_empty() && way.last() == down.last() {
            turn = way.pop();
            down.pop();
        }
        way.extend(turn);
        way.extend(down.into_iter().rev());
        Some(way)
    }

    /// The classes from a switch up to its root. For a NIC they start with its switches, if those
    /// are all of one class.
    fn ancestors(&self, pools: &Pools, start: ClassId) -> Option<Classes> {
        let mut class = start;
        if !pools.classes[start].forwards {
            let exits = pools.classes[start].exits.iter();
            let mut switches = exits.map(|&pool| pools.pools[pool].to);
            class = switches.next()?;
            if switches.any(|other| other != class) {
                return None;
            }
        }
        let mut ancestors: Classes = smallvec![class];
        while let Some(parent) = self.parents[class] {
            ancestors.push(parent);
            class = parent;
        }
        Some(ancestors)
    }
}

/// The other forwarding classes that a class has links to, each once.
fn neighbours(pools: &Pools, class: ClassId) -> Vec<ClassId> {
    let exits = pools.classes[class].exits.iter();
    let mut neighbours: Vec<ClassId> = exits.map(|&pool| pools.pools[pool].to).collect();
    neighbours.retain(|&other| other != class);
    neighbours.sort_unstable();
    neighbours.dedup();
    neighbours
}
