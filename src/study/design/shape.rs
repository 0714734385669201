//! The ways to cable a scenario's switches.

use crate::error::{Error, Result};
use crate::scenario::{Design, FabricKind, OneOrMany, Scenario};
use crate::topology::{Topology, has_whole_uplinks, leaf_size};
use crate::units::Ratio;
use toml::{Table, Value};

/// With these, a switch of 32 or 64 ports has a whole number of uplinks, or nearly so.
const LEAF_RATIOS: [Ratio; 4] = [Ratio(1.0), Ratio(2.0), Ratio(3.0), Ratio(7.0)];
const SPINE_RATIOS: [Ratio; 2] = [Ratio(1.0), Ratio(3.0)];
const PLANES: [u32; 4] = [1, 2, 4, 8];
const MOST_FABRICS: usize = 2000;

/// How the switches are cabled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    pub(crate) kind: FabricKind,
    /// The oversubscription of the leaves and of the spines.
    pub(super) ratios: [Ratio; 2],
    planes: u32,
    /// The NICs on a leaf.
    downlinks: Option<u32>,
    /// Whether another shape differs from this one only in `downlinks`.
    has_siblings: bool,
}

impl Shape {
    pub(super) fn applied_to(self, scenario: &Scenario) -> Scenario {
        let mut scenario = scenario.clone();
        scenario.fabric.kind = self.kind;
        scenario.fabric.oversubscription = OneOrMany(self.ratios.to_vec());
        scenario.fabric.planes = self.planes;
        scenario.fabric.leaf_downlinks = self.downlinks;
        scenario
    }

    /// Such as `rail at 3:1, 2 planes`. It names the ratios of those tiers that have uplinks.
    pub(super) fn name(self, tiers: usize) -> String {
        let [leaves, spines] = self.ratios;
        let mut name = match tiers {
            0 | 1 => self.kind.to_string(),
            _ if tiers == 2 || spines.0 == 1.0 => format!("{} at {leaves}", self.kind),
            _ => format!("{} at {leaves} and {spines}", self.kind),
        };
        if self.planes > 1 {
            name += &format!(", {} planes", self.planes);
        }
        if let Some(downlinks) = self.downlinks.filter(|_| self.has_siblings && tiers > 1) {
            name += &format!(", leaves of {downlinks}");
        }
        name
    }

    pub(super) fn settings(self, tiers: usize) -> Table {
        let ratio = |tier: usize| {
            if tier + 1 < tiers {
                self.ratios[tier].0
            } else {
                1.0
            }
        };
        let ratios: Vec<f64> = (0..tiers.saturating_sub(1).max(1)).map(ratio).collect();
        let settings: [(&str, Option<Value>); 4] = [
            ("fabric.kind", Some(self.kind.to_string().into())),
            ("fabric.oversubscription", Some(ratios.into())),
            ("fabric.planes", Some(self.planes.into())),
            ("fabric.leaf_downlinks", self.downlinks.map(Value::from)),
        ];
        settings
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .collect()
    }

    /// The sizes of a leaf that are worth trying: the smallest that needs no more leaves than the
    /// largest, the same in whole scale-up domains, and the scenario's own. The largest is tried too,
    /// since more of its traffic stays off the uplinks.
    fn usual_downlinks(self, scenario: &Scenario) -> Vec<u32> {
        let own = scenario.fabric.leaf_downlinks;
        let scenario = self.applied_to(scenario);
        let fabric = &scenario.fabric;
        let size = leaf_size(
            &scenario,
            fabric.nodes.div_ceil(fabric.sites),
            scenario.node.nics().max(1),
        );
        let domain = match self.kind {
            FabricKind::FatTree => fabric.scale_up_nodes.largest() * scenario.node.nics().max(1),
            _ => fabric.scale_up_nodes.largest(),
        };
        let in_units = |unit: u32| {
            let most = size.downlinks / unit * unit;
            let leaves = size.nics.div_ceil(most.max(1));
            let least = size.nics.div_ceil(leaves).next_multiple_of(unit);
            let mut sizes = (least..=most).step_by(unit as usize);
            // A few more ports may come with the same uplinks, which then run at their full rate.
            let whole = sizes
                .clone()
                .take(self.ratios[0].0.ceil() as usize)
                .find(|&downlinks| has_whole_uplinks(&scenario, downlinks));
            whole.or(sizes.next())
        };
        let largest = Some(size.downlinks).filter(|&most| most < size.nics);
        distinct(
            [in_units(1), in_units(domain), largest, own]
                .into_iter()
                .flatten(),
        )
    }
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut list = Vec::new();
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    list
}

/// The user's list, or else the usual one.
pub(super) fn listed<T: Copy + PartialEq>(given: &OneOrMany<T>, usual: &[T]) -> Vec<T> {
    distinct(
        if given.is_empty() { usual } else { &given.0 }
            .iter()
            .copied(),
    )
}

/// More planes cost more ports, and pay only if their narrower lanes save a tier.
fn usual_planes(scenario: &Scenario) -> Vec<u32> {
    let mut planes = vec![scenario.fabric.planes];
    if scenario.fabric.switch_capacity.is_none() {
        return planes;
    }
    let mut fewest_tiers = usize::MAX;
    for count in PLANES {
        let shape = Shape {
            kind: FabricKind::FatTree,
            ratios: [Ratio(1.0); 2],
            planes: count,
            downlinks: None,
            has_siblings: false,
        };
        let built = Topology::build(&shape.applied_to(scenario));
        let tiers = built.map_or(usize::MAX, |topology| topology.tier_count());
        if tiers < fewest_tiers {
            fewest_tiers = tiers;
            planes.push(count);
        }
    }
    planes
}

/// All shapes that the lists make.
pub(super) fn shapes(scenario: &Scenario, lists: &Design) -> Result<Vec<Shape>> {
    let kinds = listed(&lists.kind, &Design::KINDS);
    let planes = listed(&lists.planes, &usual_planes(scenario));
    let leaves = listed(&lists.oversubscription, &LEAF_RATIOS);
    let spines = listed(&lists.spine_oversubscription, &SPINE_RATIOS);
    let sizes = lists.leaf_downlinks.0.len().max(1);
    if kinds.len() * planes.len() * leaves.len() * spines.len() * sizes > MOST_FABRICS {
        let message = format!(
            "the lists combine into more than the limit of {MOST_FABRICS} fabrics; shorten them"
        );
        return Err(Error::setting("design", message));
    }
    let mut shapes = Vec::new();
    for &kind in &kinds {
        for &planes in &planes {
            for ratios in leaves
                .iter()
                .flat_map(|&leaf| spines.iter().map(move |&spine| [leaf, spine]))
            {
                let shape = Shape {
                    kind,
                    ratios,
                    planes,
                    downlinks: None,
                    has_siblings: false,
                };
                let sizes = listed(&lists.leaf_downlinks, &shape.usual_downlinks(scenario));
                shapes.extend(sizes.iter().map(|&downlinks| Shape {
                    downlinks: Some(downlinks),
                    has_siblings: sizes.len() > 1,
                    ..shape
                }));
            }
        }
    }
    Ok(shapes)
}
