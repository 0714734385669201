//! The fabrics that a search considers: those that the switches can build, each once.

use super::shape::{Shape, listed, shapes};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::load::grid::Grid;
use crate::scenario::{Cost, Design, Network, OneOrMany, Routing, Scenario};
use crate::study::Progress;
use crate::topology::{Inventory, Topology};
use rayon::prelude::*;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use toml::{Table, Value};

/// That of the switches that most clusters have been built with since 2023.
const USUAL_PORTS: u32 = 64;

/// A fabric that could be bought, with the routing that it runs.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub(crate) name: String,
    /// The name without the routing. Candidates that share it have the same parts.
    pub(crate) hardware: String,
    pub(crate) shape: Shape,
    /// The network preset, if that is searched.
    pub(crate) network: Option<Network>,
    pub(crate) routing: Routing,
    /// Whether the routing is the one that the scenario or the network comes with.
    pub(super) has_own_routing: bool,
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

#[derive(Default)]
pub(crate) struct Space {
    pub(super) candidates: Vec<Candidate>,
    pub(super) skipped: Vec<Skipped>,
    pub(super) warnings: Vec<String>,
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

    /// The price, or without prices the switch ports.
    pub(crate) fn outlay(&self) -> f64 {
        self.inventory
            .network_cost
            .unwrap_or_else(|| self.switch_ports())
    }
}

/// The scenario with these keys set last.
pub(super) fn scenario_with(draft: &Draft, settings: &Table) -> Result<Scenario> {
    let grid = Grid::of_points(draft, vec![(String::new(), settings.clone())]);
    Ok(grid.draft(0)?.resolve()?.scenario)
}

/// The same number for the same cables between the same devices.
fn fingerprint(topology: &Topology) -> u64 {
    let mut hasher = DefaultHasher::new();
    for link in topology.cables() {
        (topology.ends(link), topology.graph[link].rate.0.to_bits()).hash(&mut hasher);
    }
    hasher.finish()
}

/// A shape as built.
struct Built {
    shape: Shape,
    inventory: Inventory,
    fingerprint: u64,
}

impl Built {
    fn new(scenario: &Scenario, shape: Shape) -> Result<Self> {
        let scenario = shape.applied_to(scenario);
        scenario.check()?;
        let topology = Topology::build(&scenario)?;
        Ok(Self {
            shape,
            inventory: topology.inventory(),
            fingerprint: fingerprint(&topology),
        })
    }
}

/// One transport of the search.
struct Transport {
    network: Option<Network>,
    /// The keys that select the network and its prices.
    settings: Table,
    cost: Cost,
    routings: Vec<Routing>,
    own_routing: Routing,
}

impl Transport {
    fn new(draft: &Draft, lists: &Design, network: Option<Network>) -> Result<Self> {
        let mut settings = Table::new();
        if let Some(network) = network {
            settings.insert("fabric.network".to_owned(), network.to_string().into());
            let prices = lists
                .cost
                .get(&network)
                .and_then(|prices| Table::try_from(prices).ok());
            let prices = prices.into_iter().flatten();
            settings.extend(prices.map(|(part, price)| (format!("cost.{part}"), price)));
        }
        let scenario = scenario_with(draft, &settings)?;
        let own_routing = scenario.fabric.routing;
        let routings = match network {
            // Ultra Ethernet brings its own routing.
            Some(Network::UltraEthernet) => vec![Routing::Entropy],
            _ if scenario.transport.is_ultra_ethernet() => listed(&lists.routing, &[own_routing]),
            _ => listed(
                &lists.routing,
                &[own_routing, Routing::Spray, Routing::Ecmp],
            ),
        };
        Ok(Self {
            network,
            settings,
            cost: scenario.cost,
            routings,
            own_routing,
        })
    }
}

impl Space {
    /// `scenario` is what `draft` resolves to.
    pub(crate) fn of(draft: &Draft, scenario: &Scenario, progress: Progress<'_>) -> Result<Self> {
        let mut scenario = scenario.clone();
        let mut space = Self::default();
        let mut lists = scenario.design.clone().unwrap_or_default();
        let assumed = space.assume_switches(&mut scenario, &mut lists);
        let built = space.build(&scenario, &lists, progress)?;
        let networks = OneOrMany(lists.network.0.iter().copied().map(Some).collect());
        for network in listed(&networks, &[None]) {
            let transport = Transport::new(draft, &lists, network)?;
            for one in &built {
                space.add(one, &scenario, &transport, &assumed);
            }
        }
        space.warn_of_networks(draft, &lists);
        Ok(space)
    }

    /// Builds each shape, and keeps one of those that have the same cables.
    fn build(
        &mut self,
        scenario: &Scenario,
        lists: &Design,
        progress: Progress<'_>,
    ) -> Result<Vec<Built>> {
        let try_shape = |shape| progress(0.0).map(|()| (shape, Built::new(scenario, shape)));
        let outcomes = shapes(scenario, lists)?.into_par_iter().map(try_shape);
        let mut seen = HashSet::new();
        let mut built = Vec::new();
        let mut first_error = None;
        for (shape, outcome) in outcomes.collect::<Result<Vec<_>>>()? {
            match outcome {
                Ok(one) if seen.insert(one.fingerprint) => built.push(one),
                Ok(_) => {}
                Err(error) => {
                    self.skipped.push(Skipped {
                        name: shape.name(3),
                        reason: error.to_string(),
                    });
                    first_error.get_or_insert(error);
                }
            }
        }
        match (built.first(), first_error) {
            (None, Some(error)) => Err(error),
            (Some(first), _) if first.inventory.switches > 0 && scenario.fabric.nodes > 1 => {
                Ok(built)
            }
            _ => Err(Error::setting(
                "fabric.nodes",
                "there is no fabric to choose; give several nodes with NICs",
            )),
        }
    }

    /// Gives the switches a size if they have none, and returns the keys for that. A leaf then keeps
    /// the size that the scenario gives it.
    fn assume_switches(&mut self, scenario: &mut Scenario, lists: &mut Design) -> Table {
        let fabric = &mut scenario.fabric;
        if fabric.has_switch_size() {
            return Table::new();
        }
        if lists.leaf_downlinks.is_empty() {
            lists.leaf_downlinks.0.extend(fabric.leaf_downlinks);
        }
        let downlinks = lists.leaf_downlinks.0.iter().max();
        let ports = downlinks
            .map_or(0, |downlinks| 2 * downlinks)
            .max(USUAL_PORTS);
        fabric.switch_ports = Some(ports);
        self.warnings.push(format!(
            "switches are assumed to have {ports} ports; set fabric.switch_ports or \
             fabric.switch_capacity"
        ));
        Table::from_iter([("fabric.switch_ports".to_owned(), ports.into())])
    }

    fn add(&mut self, built: &Built, scenario: &Scenario, transport: &Transport, assumed: &Table) {
        let tiers = built.inventory.tiers;
        let mut hardware = built.shape.name(tiers);
        if let Some(network) = transport.network {
            hardware += &format!(", {network}");
        }
        let has_choice = tiers > 1 || scenario.fabric.sites > 1;
        let routings = &transport.routings[..];
        for &routing in if has_choice { routings } else { &routings[..1] } {
            let mut settings = built.shape.settings(tiers);
            settings.insert(
                "fabric.routing".to_owned(),
                Value::from(routing.to_string()),
            );
            settings.extend(assumed.clone());
            settings.extend(transport.settings.clone());
            self.candidates.push(Candidate {
                name: match has_choice {
                    true => format!("{hardware}, {routing}"),
                    false => hardware.clone(),
                },
                hardware: hardware.clone(),
                shape: built.shape,
                network: transport.network,
                routing,
                has_own_routing: routing == transport.own_routing,
                settings,
                inventory: built.inventory.clone().priced(&transport.cost),
            });
        }
    }

    fn warn_of_networks(&mut self, draft: &Draft, lists: &Design) {
        if lists.network.0.len() < 2 {
            return;
        }
        let own_keys = draft.own_keys_in("transport");
        if !own_keys.is_empty() {
            self.warnings.push(format!(
                "every network keeps the scenario's own {}, in place of its preset's",
                own_keys.join(", ")
            ));
        }
        if lists.cost.is_empty() {
            let warning = "all networks have the same prices; set design.cost to give each network its own prices";
            self.warnings.push(warning.to_owned());
        }
    }
}
