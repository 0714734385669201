//! Each problem is stated with its answer, worked out by hand. Capacities are in bytes per second.

use super::*;
use crate::event::Key;

const UNCAPPED: f64 = 1e9;

struct Problem {
    solver: Solver,
    rates: Vec<f64>,
}

impl Problem {
    fn with_ports(capacities: &[f64]) -> Self {
        let mut solver = Solver::default();
        for &capacity in capacities {
            solver.add_port(capacity);
        }
        Self {
            solver,
            rates: Vec::new(),
        }
    }

    /// `loads` are ports with their bytes.
    fn add(&mut self, loads: &[(usize, f64)], weight: f64, cap: f64) {
        let load = |&(port, bytes): &(usize, f64)| Load {
            port: port.into(),
            bytes,
        };
        let loads = loads.iter().map(load).collect();
        self.solver
            .add(self.rates.len().into(), Demand { loads, weight, cap });
        self.rates.push(0.0);
    }

    fn add_flow(&mut self, ports: &[usize]) {
        let loads: Vec<_> = ports.iter().map(|&port| (port, 1.0)).collect();
        self.add(&loads, 1.0, UNCAPPED);
    }

    fn remove(&mut self, activity: usize) {
        self.solver.remove(activity.into());
        self.rates[activity] = 0.0;
    }

    /// Returns how many ports were filled.
    fn solve(&mut self) -> usize {
        let fillings = self.solver.solve();
        while let Some((id, rate)) = self.solver.pop_change() {
            self.rates[usize::from(id)] = rate;
        }
        fillings
    }

    #[track_caller]
    fn assert_rates(&mut self, expected: &[f64]) {
        self.solve();
        assert_eq!(self.rates.len(), expected.len());
        let is_near = |(got, want): (&f64, &f64)| (got - want).abs() <= 5.0 * TOLERANCE * want;
        assert!(
            self.rates.iter().zip(expected).all(is_near),
            "{:?} for {expected:?}",
            self.rates
        );
    }
}

#[test]
fn what_a_capped_activity_leaves_goes_to_the_others() {
    // A third of 12 would be 4. The first takes only 2, so the others have 10 between them.
    let mut problem = Problem::with_ports(&[12.0]);
    problem.add(&[(0, 1.0)], 1.0, 2.0);
    problem.add_flow(&[0]);
    problem.add_flow(&[0]);
    problem.assert_rates(&[2.0, 5.0, 5.0]);
}

#[test]
fn a_long_flow_is_held_by_its_tightest_port() {
    // Port 1 gives its three users 2 each. That leaves 8 of port 0 to its other user.
    let mut problem = Problem::with_ports(&[10.0, 6.0]);
    for ports in [&[0, 1][..], &[0], &[1], &[1]] {
        problem.add_flow(ports);
    }
    problem.assert_rates(&[2.0, 8.0, 2.0, 2.0]);
    // With one user less on port 1 it gives 3 each, and 7 are left of port 0.
    problem.remove(3);
    problem.assert_rates(&[3.0, 7.0, 3.0, 0.0]);
    // When port 1 grows to 20, port 0 is the tighter and gives 5 each.
    problem.solver.set_capacity(1.into(), 20.0);
    problem.assert_rates(&[5.0, 5.0, 15.0, 0.0]);
}

#[test]
fn a_ring_takes_a_share_for_each_connection() {
    // Three connections of a ring carry 10 bytes each, and a flow carries 40. Each of the four gets
    // 20 bytes per second, which is 2 rings or half a flow.
    let mut problem = Problem::with_ports(&[80.0]);
    problem.add(&[(0, 30.0)], 1.0 / 10.0, UNCAPPED);
    problem.add(&[(0, 40.0)], 1.0 / 40.0, UNCAPPED);
    problem.assert_rates(&[2.0, 0.5]);
}

#[test]
fn a_change_touches_only_the_ports_in_its_reach() {
    let mut problem = Problem::with_ports(&[1.0; 1000]);
    for port in 0..2000 {
        problem.add_flow(&[port / 2]);
    }
    assert_eq!(problem.solve(), 1000);
    problem.remove(0);
    assert_eq!(problem.solve(), 1);
    assert_eq!(problem.rates[..3], [0.0, 1.0, 0.5]);
}

/// Raises all rates together, and freezes the users of each port as it fills.
fn by_progressive_filling(capacities: &[f64], routes: &[Vec<usize>]) -> Vec<f64> {
    let mut left = capacities.to_vec();
    let mut rates = vec![0.0; routes.len()];
    let mut rising: Vec<usize> = (0..routes.len())
        .filter(|&flow| !routes[flow].is_empty())
        .collect();
    while !rising.is_empty() {
        let users = |port: usize| {
            rising
                .iter()
                .filter(|&&flow| routes[flow].contains(&port))
                .count()
        };
        let used = (0..left.len()).filter(|&port| users(port) > 0);
        let step = used
            .map(|port| left[port] / users(port) as f64)
            .fold(f64::INFINITY, f64::min);
        for &flow in &rising {
            rates[flow] += step;
            for &port in &routes[flow] {
                left[port] -= step;
            }
        }
        rising.retain(|&flow| routes[flow].iter().all(|&port| left[port] > 1e-9));
    }
    rates
}

#[test]
fn random_arrivals_and_departures_give_the_textbook_rates() {
    for seed in 0..200u64 {
        let draw = |purpose: u32, index: usize, bound: usize| {
            Key(seed).with_pair(purpose, index as u32).below(bound)
        };
        let capacities: Vec<f64> = (0..8).map(|port| 10.0 + draw(0, port, 30) as f64).collect();
        let mut problem = Problem::with_ports(&capacities);
        let mut routes: Vec<Vec<usize>> = Vec::new();
        for flow in 0..20 {
            let mut route: Vec<usize> = (1..4).map(|hop| draw(hop, flow, 8)).collect();
            route.sort_unstable();
            route.dedup();
            problem.add_flow(&route);
            routes.push(route);
            let leaver = draw(4, flow, 30);
            if routes.get(leaver).is_some_and(|route| !route.is_empty()) {
                problem.remove(leaver);
                routes[leaver].clear();
            }
            problem.solve();
        }
        // Each port may be off by the tolerance, and those errors add up along a chain of ports.
        for (got, want) in problem
            .rates
            .iter()
            .zip(by_progressive_filling(&capacities, &routes))
        {
            assert!(
                (got - want).abs() <= 0.02 * want,
                "seed {seed}: {got} for {want}"
            );
        }
    }
}
