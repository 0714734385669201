//! The fabrics that a search tries: those that the switches can build, each once.

use crate::error::{Error, Result};
use crate::scenario::{Design, FabricKind, OneOrMany, Routing, Scenario};
use crate::study::Progress;
use crate::topology::{Inventory, Topology};
use crate::units::Ratio;
use rayon::prelude::*;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use toml::{Table, Value};

/// With these, a switch of 32 or 64 ports has a whole number of uplinks, or nearly so.
const LEAF_RATIOS: [Ratio; 4] = [Ratio(1.0), Ratio(2.0), Ratio(3.0), Ratio(7.0)];
const SPINE_RATIOS: [Ratio; 2] = [Ratio(1.0), Ratio(3.0)];
const PLANES: [u32; 4] = [1, 2, 4, 8];
/// That of the switches that most clusters have been built with since 2023.
const USUAL_PORTS: u32 = 64;
const MOST_FABRICS: usize = 2000;

/// How the switches are cabled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    pub(crate) kind: FabricKind,
    /// The oversubscription of the leaves and of the spines.
    ratios: [Ratio; 2],
    planes: u32,
}

/// A fabric that could be bought.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) routing: Routing,
    /// The keys that turn the scenario into this fabric.
    pub(crate) settings: Table,
    pub(crate) inventory: Inventory,
}

/// A fabric that is no candidate, and why.
#[derive(Debug, Clone, serde::Serialize)]
pub(crate) struct Skipped {
    pub(crate) name: String,
    pub(crate) reason: String,
}

pub(super) struct Space {
    pub(super) candidates: Vec<Candidate>,
    pub(super) skipped: Vec<Skipped>,
    pub(super) warnings: Vec<String>,
}

impl Shape {
    fn applied_to(self, scenario: &Scenario) -> Scenario {
        let mut scenario = scenario.clone();
        scenario.fabric.kind = self.kind;
        scenario.fabric.oversubscription = OneOrMany(self.ratios.to_vec());
        scenario.fabric.planes = self.planes;
        scenario
    }

    /// Such as `rail at 3:1, 2 planes`. It names the ratios of those tiers that have uplinks.
    fn name(self, tiers: usize) -> String {
        let [leaves, spines] = self.ratios;
        let mut name = match tiers {
            0 | 1 => self.kind.to_string(),
            _ if tiers == 2 || spines.0 == 1.0 => format!("{} at {leaves}", self.kind),
            _ => format!("{} at {leaves} and {spines}", self.kind),
        };
        if self.planes > 1 {
            name += &format!(", {} planes", self.planes);
        }
        name
    }

    fn settings(self, tiers: usize, routing: Routing) -> Table {
        let ratio = |tier: usize| {
            if tier + 1 < tiers {
                self.ratios[tier].0
            } else {
                1.0
            }
        };
        let ratios: Vec<f64> = (0..tiers.saturating_sub(1).max(1)).map(ratio).collect();
        let settings: [(&str, Value); 4] = [
            ("fabric.kind", self.kind.to_string().into()),
            ("fabric.oversubscription", ratios.into()),
            ("fabric.planes", self.planes.into()),
            ("fabric.routing", routing.to_string().into()),
        ];
        settings
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }
}

impl Candidate {
    /// The switch ports in use, with a plane's lane as its share of one.
    pub(crate) fn switch_ports(&self) -> f64 {
        let tiers = self.inventory.per_tier.iter().enumerate();
        let ends = |tier: usize| if tier == 0 { 1.0 } else { 2.0 };
        tiers
            .map(|(index, tier)| ends(index) * tier.whole_cables)
            .sum()
    }

    /// What candidates are ranked by: the price, or without prices the switch ports.
    pub(crate) fn outlay(&self) -> f64 {
        self.inventory
            .network_cost
            .unwrap_or_else(|| self.switch_ports())
    }
}

/// The user's list, or else the usual one.
fn listed<T: Copy + PartialEq>(given: &OneOrMany<T>, usual: &[T]) -> Vec<T> {
    let mut list = Vec::new();
    for item in if given.is_empty() { usual } else { &given.0 } {
        if !list.contains(item) {
            list.push(*item);
        }
    }
    list
}

/// The same number for the same cables between the same devices.
fn fingerprint(topology: &Topology) -> u64 {
    let mut hasher = DefaultHasher::new();
    for link in topology.cables() {
        (topology.ends(link), topology.graph[link].rate.0.to_bits()).hash(&mut hasher);
    }
    hasher.finish()
}

fn build(scenario: &Scenario, shape: Shape) -> Result<(Inventory, u64)> {
    let scenario = shape.applied_to(scenario);
    scenario.check()?;
    let topology = Topology::build(&scenario)?;
    Ok((topology.inventory(), fingerprint(&topology)))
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
        };
        let tiers = build(scenario, shape).map_or(usize::MAX, |(inventory, _)| inventory.tiers);
        if tiers < fewest_tiers {
            fewest_tiers = tiers;
            planes.push(count);
        }
    }
    planes
}

fn shapes(scenario: &Scenario, lists: &Design) -> Result<Vec<Shape>> {
    let kinds = listed(&lists.kind, &Design::KINDS);
    let planes = listed(&lists.planes, &usual_planes(scenario));
    let leaves = listed(&lists.oversubscription, &LEAF_RATIOS);
    let spines = listed(&lists.spine_oversubscription, &SPINE_RATIOS);
    if kinds.len() * planes.len() * leaves.len() * spines.len() > MOST_FABRICS {
        let message = format!("its lists pass the limit of {MOST_FABRICS} fabrics; shorten them");
        return Err(Error::setting("design", message));
    }
    let mut shapes = Vec::new();
    for &kind in &kinds {
        for &planes in &planes {
            for &leaf in &leaves {
                shapes.extend(spines.iter().map(|&spine| Shape {
                    kind,
                    ratios: [leaf, spine],
                    planes,
                }));
            }
        }
    }
    Ok(shapes)
}

impl Space {
    pub(super) fn of(scenario: &Scenario, progress: Progress<'_>) -> Result<Self> {
        let mut scenario = scenario.clone();
        let mut space = Self {
            candidates: Vec::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
        };
        let assumed = space.assume_switches(&mut scenario);
        let lists = scenario.design.clone().unwrap_or_default();
        let usual = [scenario.fabric.routing, Routing::Spray, Routing::Ecmp];
        // Ultra Ethernet brings its own routing.
        let usual = if scenario.transport.is_ultra_ethernet() {
            &usual[..1]
        } else {
            &usual[..]
        };
        let routings = listed(&lists.routing, usual);

        let try_shape = |shape| progress(0.0).map(|()| (shape, build(&scenario, shape)));
        let built = shapes(&scenario, &lists)?.into_par_iter().map(try_shape);
        let mut seen = HashSet::new();
        let mut first_error = None;
        for (shape, outcome) in built.collect::<Result<Vec<_>>>()? {
            match outcome {
                Ok((inventory, fingerprint)) if seen.insert(fingerprint) => {
                    space.add(shape, &inventory, &routings, &assumed);
                }
                Ok(_) => {}
                Err(error) => {
                    space.skipped.push(Skipped {
                        name: shape.name(3),
                        reason: error.to_string(),
                    });
                    first_error.get_or_insert(error);
                }
            }
        }
        match (space.candidates.first(), first_error) {
            (None, Some(error)) => Err(error),
            (Some(first), _) if first.inventory.switches > 0 && scenario.fabric.nodes > 1 => {
                Ok(space)
            }
            _ => Err(Error::setting(
                "fabric.nodes",
                "there is no fabric to choose; give several nodes with NICs",
            )),
        }
    }

    /// Gives the switches a size if they have none, and returns the keys for that.
    fn assume_switches(&mut self, scenario: &mut Scenario) -> Table {
        let fabric = &mut scenario.fabric;
        if let Some(downlinks) = fabric.leaf_downlinks {
            self.warnings.push(format!(
                "fabric.leaf_downlinks puts {downlinks} NICs on every leaf, so oversubscription \
                 saves uplinks but no leaves"
            ));
        }
        if fabric.switch_ports.is_some() || fabric.switch_capacity.is_some() {
            return Table::new();
        }
        let ports = USUAL_PORTS.max(2 * fabric.leaf_downlinks.unwrap_or(0));
        fabric.switch_ports = Some(ports);
        self.warnings.push(format!(
            "switches are assumed to have {ports} ports; set fabric.switch_ports or \
             fabric.switch_capacity"
        ));
        Table::from_iter([("fabric.switch_ports".to_owned(), ports.into())])
    }

    fn add(&mut self, shape: Shape, inventory: &Inventory, routings: &[Routing], assumed: &Table) {
        let has_choice = inventory.tiers > 1;
        for &routing in if has_choice { routings } else { &routings[..1] } {
            let mut name = shape.name(inventory.tiers);
            if has_choice {
                name += &format!(", {routing}");
            }
            let mut settings = shape.settings(inventory.tiers, routing);
            settings.extend(assumed.clone());
            self.candidates.push(Candidate {
                name,
                shape,
                routing,
                settings,
                inventory: inventory.clone(),
            });
        }
    }
}
