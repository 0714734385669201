//! The things that may have made a run slow, ranked by how much of the critical path they touch.

use super::{CriticalPath, Place, SegmentKind, longest_first};
use crate::fabric::Fabric;
use crate::scenario::{Impairment, Indices, JobOrder, Scenario};
use crate::simulation::Run;
use crate::topology::{DeviceId, LinkId, LinkKind, Topology};
use crate::units::Share;
use std::collections::{BTreeMap, BTreeSet};

/// A place is a candidate if the path spends this share of its time there.
const LEAST_SHARE: f64 = 0.01;
/// Of GPUs, of timeouts and of overloaded links, so many each are candidates.
const MOST_OF_A_KIND: usize = 3;
/// Crossing a fault counts for this share of the time that the path spends at the fault.
const CROSSING_WEIGHT: f64 = 0.1;
/// An overloaded link is mended by giving it this many times its rate.
const AMPLE_RATE: f64 = 16.0;

#[derive(Debug, Clone)]
pub(super) enum Candidate {
    /// A straggling GPU, or all those of one node.
    Gpus(Vec<u32>),
    /// The impairments that name the same devices or cables, with their links.
    Fault {
        impairments: Vec<usize>,
        links: Vec<LinkId>,
    },
    /// A sound link between switches that is given more than it can carry.
    Overload(LinkId),
    /// The timeouts of the connections from one NIC to another, under loss that is everywhere.
    Timeouts(DeviceId, DeviceId),
    Job(usize),
}

impl Candidate {
    /// Changes a scenario so that the candidate is sound. Timeouts are left to the fabric.
    ///
    /// Impairments are emptied and never dropped, because their place in the list keys their draws.
    pub(super) fn mend(&self, scenario: &mut Scenario, topology: &Topology) {
        match self {
            Self::Gpus(gpus) => {
                for index in 0..scenario.stragglers.len() {
                    let mut others = scenario.stragglers[index].gpus(scenario);
                    others.retain(|gpu| !gpus.contains(gpu));
                    scenario.stragglers[index].ranks = Some(Indices(others));
                }
            }
            Self::Fault { impairments, .. } => {
                for &index in impairments {
                    scenario.impairments[index] = Impairment::default();
                }
            }
            Self::Overload(link) => scenario.impairments.push(Impairment {
                on: topology.link_name(*link),
                bandwidth_share: Share(AMPLE_RATE),
                ..Impairment::default()
            }),
            Self::Timeouts(..) => {}
            Self::Job(job) => scenario.left_out.push(*job),
        }
    }
}

/// A candidate, with the seconds of the path that it touches.
type Ranked = (Candidate, f64);

/// The likeliest come first. Faults that the path has not met come last, since one may have sent
/// traffic onto the path.
pub(super) fn candidates(fabric: &Fabric<'_>, run: &Run, path: &CriticalPath) -> Vec<Candidate> {
    let search = Search {
        fabric,
        path,
        least_s: LEAST_SHARE * run.time.seconds(),
        faults: faults(fabric),
    };
    let mut found = search.faults();
    found.extend(search.stragglers());
    found.extend(search.timeouts());
    found.extend(search.overloads(run));
    found.extend(search.jobs(run));
    found.sort_by(|one, other| other.1.total_cmp(&one.1));
    found.into_iter().map(|(candidate, _)| candidate).collect()
}

/// The impairments of particular devices or cables.
#[derive(Default)]
struct Fault {
    impairments: BTreeSet<usize>,
    links: BTreeSet<LinkId>,
}

/// Leaves out what lies on a whole class of links, or by a pattern on most of the fabric.
fn faults(fabric: &Fabric<'_>) -> Vec<Fault> {
    let topology = &fabric.topology;
    let mut by_selector: BTreeMap<&str, Fault> = BTreeMap::new();
    for link in topology.graph.edge_indices() {
        for (index, impairment) in fabric.impairments(link) {
            if !Topology::is_class(&impairment.on) {
                let fault = by_selector.entry(&impairment.on).or_default();
                fault.impairments.insert(index as usize);
                fault.links.insert(link);
            }
        }
    }
    let most_links = topology.fabric_links().count() / 2;
    by_selector
        .retain(|selector, fault| !selector.contains('*') || fault.links.len() <= most_links);
    by_selector.into_values().collect()
}

struct Search<'a> {
    fabric: &'a Fabric<'a>,
    path: &'a CriticalPath,
    least_s: f64,
    faults: Vec<Fault>,
}

impl Search<'_> {
    /// The places at which the path spends a notable time on some kinds of segment.
    fn places(&self, kinds: &[SegmentKind]) -> impl Iterator<Item = (Place, f64)> {
        let places = self.path.places(kinds).into_iter();
        places.take_while(|&(_, time_s)| time_s >= self.least_s)
    }

    fn is_at(&self, fault: &Fault, place: Place) -> bool {
        let mut ends = fault
            .links
            .iter()
            .map(|&link| self.fabric.topology.ends(link));
        match place {
            Place::Link(link) => fault.links.contains(&link),
            Place::Nic(nic) => ends.any(|(_, to)| to == nic),
            Place::Connection(sender, receiver) => {
                ends.any(|(from, to)| from == sender || to == receiver)
            }
            Place::Gpu(_) | Place::Everywhere => false,
        }
    }

    fn faults(&self) -> Vec<Ranked> {
        let places: Vec<_> = self.places(SegmentKind::ALL).collect();
        let rank = |fault: &Fault| {
            let at_fault = places.iter().filter(|(place, _)| self.is_at(fault, *place));
            let crossings_s = fault
                .impairments
                .iter()
                .map(|&index| self.path.crossing_s[index]);
            let time_s = at_fault.map(|(_, time_s)| time_s).sum::<f64>()
                + CROSSING_WEIGHT * crossings_s.fold(0.0, f64::max);
            let candidate = Candidate::Fault {
                impairments: fault.impairments.iter().copied().collect(),
                links: fault.links.iter().copied().collect(),
            };
            (candidate, time_s)
        };
        self.faults.iter().map(rank).collect()
    }

    /// The GPUs of one node that are named together are one candidate, since each hides the others.
    fn stragglers(&self) -> Vec<Ranked> {
        let scenario = self.fabric.scenario;
        let node_of = |gpu: u32| self.fabric.topology.node_of(gpu);
        let with_its_like = |gpu: u32| {
            let mut like = BTreeSet::new();
            for straggler in &scenario.stragglers {
                match &straggler.ranks {
                    Some(ranks) if ranks.0.contains(&gpu) => {
                        like.extend(
                            ranks
                                .0
                                .iter()
                                .filter(|&&other| node_of(other) == node_of(gpu)),
                        );
                    }
                    None if straggler.noise.0 > 0.0 => like.extend([gpu]),
                    _ => {}
                }
            }
            like.into_iter().collect::<Vec<u32>>()
        };
        let gpus = self
            .places(&[SegmentKind::Compute])
            .filter_map(|(place, time_s)| match place {
                Place::Gpu(gpu) => Some((with_its_like(gpu), time_s)),
                _ => None,
            });
        let ranked = longest_first(gpus.filter(|(gpus, _)| !gpus.is_empty()));
        let longest = ranked.into_iter().take(MOST_OF_A_KIND);
        longest
            .map(|(gpus, time_s)| (Candidate::Gpus(gpus), time_s))
            .collect()
    }

    fn timeouts(&self) -> Vec<Ranked> {
        let impairments = &self.fabric.scenario.impairments;
        let is_of_fault = |index| {
            self.faults
                .iter()
                .any(|fault| fault.impairments.contains(&index))
        };
        let mut lossy =
            (0..impairments.len()).filter(|&index| impairments[index].packet_loss() > 0.0);
        if lossy.all(is_of_fault) {
            return Vec::new();
        }
        let loses = |fault: &&Fault| {
            let mut own = fault.impairments.iter().map(|&index| &impairments[index]);
            own.any(|impairment| impairment.packet_loss() > 0.0 || impairment.down)
        };
        let connections = self
            .places(&[SegmentKind::Timeout])
            .filter_map(|(place, time_s)| {
                let Place::Connection(sender, receiver) = place else {
                    return None;
                };
                let has_fault = self
                    .faults
                    .iter()
                    .filter(loses)
                    .any(|fault| self.is_at(fault, place));
                (!has_fault).then_some((Candidate::Timeouts(sender, receiver), time_s))
            });
        connections.take(MOST_OF_A_KIND).collect()
    }

    /// Spraying loads like links evenly, so none of those is at fault on its own.
    fn overloads(&self, run: &Run) -> Vec<Ranked> {
        let fabric = self.fabric;
        let queues = self.places(&[SegmentKind::Queueing, SegmentKind::Pause]);
        let queues = queues.filter_map(|(place, time_s)| match place {
            Place::Link(link) => Some((link, time_s)),
            _ => None,
        });
        let timeouts_s = self.path.total(SegmentKind::Timeout).seconds();
        let dropping = run
            .traffic
            .dropping_links
            .iter()
            .max_by_key(|(_, drops)| drops);
        let links = longest_first(queues.chain(dropping.map(|&(link, _)| (link, timeouts_s))));
        let is_chosen = |&(link, time_s): &(LinkId, f64)| {
            matches!(fabric.topology.graph[link].kind, LinkKind::Uplink { .. })
                && time_s >= self.least_s
                && fabric.port_of(link).1 == 1
                && self.faults.iter().all(|fault| !fault.links.contains(&link))
        };
        let chosen = links.into_iter().filter(is_chosen).take(MOST_OF_A_KIND);
        chosen
            .map(|(link, time_s)| (Candidate::Overload(link), time_s))
            .collect()
    }

    /// The other workloads share the time that the path has waited, by their GPU time.
    fn jobs(&self, run: &Run) -> Vec<Ranked> {
        let kinds = [
            SegmentKind::Queueing,
            SegmentKind::Pause,
            SegmentKind::Timeout,
        ];
        let waiting_s: f64 = kinds
            .map(|kind| self.path.total(kind).seconds())
            .iter()
            .sum();
        if waiting_s < self.least_s {
            return Vec::new();
        }
        let workloads = &self.fabric.scenario.workloads;
        let size = |job: usize| {
            let time = if workloads[job].background {
                run.time
            } else {
                run.jobs[job].time
            };
            run.jobs[job].ranks.len() as f64 * time.seconds()
        };
        let order = JobOrder::of(workloads);
        let last = usize::from(run.last_job);
        let others = (0..workloads.len()).filter(|&job| job != last && !order.precedes(job, last));
        let largest = others.clone().map(size).fold(f64::MIN_POSITIVE, f64::max);
        others
            .map(|job| (Candidate::Job(job), waiting_s * size(job) / largest))
            .collect()
    }
}
