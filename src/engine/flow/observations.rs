//! What an operator could see of the connections between NICs: their routes and their counters.

use super::port::Ports;
use super::random::poisson;
use super::route_load::RouteLoad;
use crate::engine::Observation;
use crate::engine::traffic::{MOST_OBSERVATIONS, Tally};
use crate::event::{Key, Purpose};
use crate::fabric::Fabric;
use crate::units::Duration;
use std::cell::Cell;
use std::rc::Rc;

/// One connection in one run of its phase.
struct Sighting {
    observation: Observation,
    recoveries: f64,
}

/// The connections of one phase, and how often that has run.
#[derive(Default)]
pub(super) struct Watch {
    sightings: Vec<Sighting>,
    runs: Cell<f64>,
}

impl Watch {
    pub(super) fn count(&self, share: f64) {
        self.runs.set(self.runs.get() + share);
    }
}

#[derive(Default)]
pub(super) struct Watches {
    all: Vec<Rc<Watch>>,
    /// The sightings of the phase that is being compiled.
    open: Vec<Sighting>,
    sightings: usize,
}

impl Watches {
    pub(super) fn wants(&self, route_load: &RouteLoad) -> bool {
        self.sightings < MOST_OBSERVATIONS && route_load.route.is_outer()
    }

    /// Notes a connection that is busy for `busy_s` in all, and has so many NAKs and timeouts.
    pub(super) fn note(
        &mut self,
        fabric: &Fabric<'_>,
        ports: &Ports<'_>,
        route_load: &RouteLoad,
        busy_s: f64,
        recoveries: f64,
    ) {
        let mut tally = Tally::default();
        tally.packets = (route_load.messages * route_load.packets) as u64;
        tally.busy_periods = 1;
        tally.busy = Duration::from_seconds(busy_s);
        let mut observation = Observation::new(fabric, route_load.route.ends, tally);
        for hop in route_load
            .route
            .hops
            .iter()
            .filter(|hop| hop.place.is_fabric())
        {
            let Some(link) = ports.link(hop.port).id else {
                continue;
            };
            match observation.links.iter_mut().find(|known| known.0 == link) {
                Some((_, share)) => *share += hop.share,
                None => observation.links.push((link, hop.share)),
            }
        }
        self.sightings += 1;
        self.open.push(Sighting {
            observation,
            recoveries,
        });
    }

    /// Gathers what was noted since the last call.
    pub(super) fn close(&mut self) -> Option<Rc<Watch>> {
        if self.open.is_empty() {
            return None;
        }
        let watch = Rc::new(Watch {
            sightings: self.open.drain(..).collect(),
            runs: Cell::default(),
        });
        self.all.push(Rc::clone(&watch));
        Some(watch)
    }

    /// The counters after all runs. `run` addresses the draws of the recoveries.
    pub(super) fn observations(&self, run: Key) -> Vec<Observation> {
        let mut observations = Vec::with_capacity(self.sightings);
        for watch in self.all.iter().filter(|watch| watch.runs.get() > 0.0) {
            let runs = watch.runs.get();
            for sighting in &watch.sightings {
                let key = run.purpose(Purpose::Loss).with(observations.len() as u64);
                let mut observation = sighting.observation.clone();
                let tally = &mut observation.tally;
                tally.packets = (tally.packets as f64 * runs).ceil() as u64;
                tally.busy_periods = (tally.busy_periods as f64 * runs).ceil() as u64;
                tally.busy = Duration::from_picos(tally.busy.picos() * runs);
                tally.recoveries = poisson(sighting.recoveries * runs, key) as u64;
                observations.push(observation);
            }
        }
        observations
    }
}
