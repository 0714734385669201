//! The model's measured error, by kind of system and by size.
//!
//! The command in docs/accuracy.md writes the table, from sites that each fit had not seen.

use super::matching::nodes_of;
use crate::scenario::Scenario;
use crate::units::{Bytes, Duration};
use serde::Deserialize;
use std::sync::LazyLock;

/// A network whose software takes this long for each hop is like those that run on libfabric.
const LIBFABRIC_LATENCY: Duration = Duration::from_micros(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum System {
    Any,
    /// One node, or one scale-up domain.
    Node,
    /// InfiniBand or RoCE.
    Verbs,
    /// Slingshot or EFA.
    Libfabric,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Band {
    system: System,
    /// It holds from this size up to that of the system's next band.
    from_bytes: u64,
    /// Of the error's size, as a share of the measured time.
    pub(crate) median: f64,
    pub(crate) p90: f64,
    /// How far below the simulated bandwidth a healthy cluster may be.
    pub(crate) tolerance: f64,
}

static BANDS: LazyLock<Vec<Band>> = LazyLock::new(|| {
    let table = include_str!("../../../accuracy/bands.csv");
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let bands: Result<_, _> = reader.deserialize().collect();
    bands.expect("the table is built in")
});

impl Band {
    /// The band of a row of the scenario's first workload.
    pub(crate) fn of(scenario: &Scenario, size: Bytes) -> &'static Self {
        let nodes = nodes_of(scenario);
        let domains = scenario.fabric.node_domains();
        let domain_of = |node: &u32| domains.get(*node as usize);
        let system = if nodes.first().map(domain_of) == nodes.last().map(domain_of) {
            System::Node
        } else if scenario.tuning.network_latency >= LIBFABRIC_LATENCY {
            System::Libfabric
        } else {
            System::Verbs
        };
        Self::find(system, size)
    }

    /// All systems, at the sizes that are judged by default.
    pub(crate) fn overall() -> &'static Self {
        Self::find(System::Any, Bytes::LIMIT)
    }

    fn find(system: System, size: Bytes) -> &'static Self {
        let mut bands = BANDS.iter();
        bands
            .rfind(|band| band.system == system && band.from_bytes <= size.0)
            .expect("every system's bands start at zero")
    }
}
