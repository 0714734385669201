//! Fits the constants to some cases, and measures the error on those that a fit has not seen.
//!
//! A ceiling changes a case's gap only while it is the lowest, so gaps have kinks. The simulator is
//! therefore asked once how each gap follows each constant alone, at several values. Every fit is
//! then a small robust regression on the sum of those curves.

use crate::Result;
use crate::case::{Case, Level};
use crate::constants::{Constant, Constants};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// Curves are measured at these changes of a constant's logarithm, in multiples of its doubt.
const KNOTS: [f64; 6] = [-1.5, -0.4, -0.1, 0.1, 0.4, 1.5];
/// A fit tries this many values between two knots.
const TRIES_PER_KNOT: u32 = 10;
/// Gaps over this count by their size and not their square, so that one odd site decides little.
const USUAL_GAP: f64 = 0.02;
/// How firmly a constant is held to its prior, beside a case's weight.
const PRIOR_WEIGHT: f64 = 0.05;
/// In each round of a full fit, constants move by at most this many times their doubt. The curves
/// add up well only nearby.
const ROUNDS: [f64; 2] = [0.4, 0.1];
const MOST_SWEEPS: usize = 50;

pub(crate) fn gaps(cases: &[&Case], constants: &Constants, level: Level) -> Result<Vec<f64>> {
    let gap = |case: &&Case| case.gap(constants, level);
    cases.par_iter().map(gap).collect()
}

/// How the gaps follow one constant.
struct Curves {
    /// The changes of its logarithm at which they are measured, in rising order. One is zero.
    knots: Vec<f64>,
    /// The cases that it moves, each with the change of its gap at every knot.
    changes: Vec<(usize, Vec<f64>)>,
}

impl Curves {
    fn measure(cases: &[&Case], gaps: &[f64], constants: &Constants, index: usize) -> Result<Self> {
        let constant = &constants.list[index];
        let knots = knots_of(constant);
        let variants: Vec<Constants> = knots
            .iter()
            .map(|knot| {
                let mut changed = constants.clone();
                changed.list[index].value *= knot.exp();
                changed
            })
            .collect();
        let curve = |case: usize| -> Result<Option<(usize, Vec<f64>)>> {
            let change = |knot: usize| -> Result<f64> {
                Ok(cases[case].gap(&variants[knot], Level::Quick)? - gaps[case])
            };
            let last = knots.len() - 1;
            let ends = [change(0)?, change(last)?];
            if ends == [0.0; 2] {
                return Ok(None);
            }
            let mut changes = vec![ends[0]];
            for (knot, &at) in knots.iter().enumerate().take(last).skip(1) {
                changes.push(if at == 0.0 { 0.0 } else { change(knot)? });
            }
            changes.push(ends[1]);
            Ok(Some((case, changes)))
        };
        let users = (0..cases.len()).into_par_iter();
        let users = users.filter(|&user| constant.is_used_by(&cases[user].presets));
        let changes: Vec<_> = users.map(curve).collect::<Result<_>>()?;
        Ok(Self {
            changes: changes.into_iter().flatten().collect(),
            knots,
        })
    }

    /// The cases, each with the change of its gap if the constant's logarithm changes by `moved`.
    fn at(&self, moved: f64) -> impl Iterator<Item = (usize, f64)> {
        let upper = self.knots.partition_point(|&knot| knot < moved);
        let upper = upper.clamp(1, self.knots.len() - 1);
        let share = (moved - self.knots[upper - 1]) / (self.knots[upper] - self.knots[upper - 1]);
        self.changes.iter().map(move |(case, changes)| {
            (
                *case,
                changes[upper - 1] + share * (changes[upper] - changes[upper - 1]),
            )
        })
    }

    fn moves_to_try(&self) -> impl Iterator<Item = f64> {
        let between = |pair: &[f64]| {
            let [low, high] = [pair[0], pair[1]];
            let step = (high - low) / f64::from(TRIES_PER_KNOT);
            (1..=TRIES_PER_KNOT).map(move |count| low + f64::from(count) * step)
        };
        std::iter::once(self.knots[0]).chain(self.knots.windows(2).flat_map(between))
    }
}

/// The knots reach as far as the prior, to which a constant returns if no case bears on it.
fn knots_of(constant: &Constant) -> Vec<f64> {
    let mut wanted = KNOTS.map(|knot| knot * constant.doubt).to_vec();
    let to_prior = (constant.prior / constant.value).ln();
    if to_prior.abs() > wanted[wanted.len() - 1] {
        wanted.push(to_prior);
    }
    let as_written = |knot: f64| {
        let value = (constant.value * knot.exp()).min(constant.most());
        (Constant::rounded(value) / constant.value).ln()
    };
    let mut knots: Vec<f64> = wanted.into_iter().map(as_written).chain([0.0]).collect();
    knots.sort_by(f64::total_cmp);
    knots.dedup();
    knots
}

/// The gaps of the cases that count in a fit, as a function of the constants' logarithms.
struct Response<'a> {
    constants: &'a Constants,
    cases: Vec<&'a Case>,
    gaps: Vec<f64>,
    /// By constant.
    curves: Vec<Curves>,
}

impl<'a> Response<'a> {
    fn measure(cases: &'a [Case], constants: &'a Constants) -> Result<Self> {
        let cases: Vec<&Case> = cases.iter().filter(|case| case.weight() > 0.0).collect();
        let gaps = gaps(&cases, constants, Level::Quick)?;
        let curves = (0..constants.list.len()).into_par_iter();
        let curves = curves.map(|index| Curves::measure(&cases, &gaps, constants, index));
        Ok(Self {
            curves: curves.collect::<Result<_>>()?,
            constants,
            cases,
            gaps,
        })
    }

    /// A site with many measurements counts for more than one with few, but not in proportion.
    fn weights(&self, left_out: Option<&str>) -> Vec<f64> {
        let mut by_site: BTreeMap<&str, f64> = BTreeMap::new();
        for case in &self.cases {
            *by_site.entry(&case.site).or_default() += case.weight();
        }
        let weight = |case: &&Case| match left_out {
            Some(site) if site == case.site => 0.0,
            _ => case.weight() / by_site[case.site.as_str()].powf(0.25),
        };
        self.cases.iter().map(weight).collect()
    }

    /// The best constants whose logarithms are within `reach` doubts of the present ones.
    fn solve(&self, left_out: Option<&str>, reach: f64) -> Constants {
        let weights = self.weights(left_out);
        let mut gaps = self.gaps.clone();
        let mut moves = vec![0.0; self.curves.len()];
        for _ in 0..MOST_SWEEPS {
            let before = moves.clone();
            for ((constant, curves), moved) in
                self.constants.list.iter().zip(&self.curves).zip(&mut moves)
            {
                curves
                    .at(*moved)
                    .for_each(|(case, change)| gaps[case] -= change);
                let cost = |tried: f64| {
                    let doubts = ((constant.value / constant.prior).ln() + tried) / constant.doubt;
                    let errors = curves.at(tried).map(|(case, change)| {
                        weights[case] * (gaps[case] + change).hypot(USUAL_GAP)
                    });
                    errors.sum::<f64>() + PRIOR_WEIGHT * doubts * doubts / 2.0
                };
                let tries = curves
                    .moves_to_try()
                    .filter(|tried| tried.abs() <= reach * constant.doubt);
                let costs = tries.map(|tried| (cost(tried), tried));
                *moved = costs
                    .min_by(|a, b| a.0.total_cmp(&b.0))
                    .map_or(*moved, |(_, best)| best);
                curves
                    .at(*moved)
                    .for_each(|(case, change)| gaps[case] += change);
            }
            if moves == before {
                break;
            }
        }
        let mut fitted = self.constants.clone();
        for (constant, moved) in fitted.list.iter_mut().zip(moves) {
            constant.value = Constant::rounded(constant.value * moved.exp());
        }
        fitted
    }
}

/// The constants that suit all the cases best, near the given ones.
pub(crate) fn fit(cases: &[Case], mut constants: Constants) -> Result<Constants> {
    for reach in ROUNDS {
        constants = Response::measure(cases, &constants)?.solve(None, reach);
    }
    Ok(constants)
}

/// Each case's gap, with the constants fitted anew without its site.
pub(crate) fn unseen_gaps(cases: &[Case], constants: &Constants) -> Result<Vec<f64>> {
    let response = Response::measure(cases, constants)?;
    let sites: BTreeSet<&str> = cases.iter().map(|case| case.site.as_str()).collect();
    let refit = |site| (site, response.solve(Some(site), f64::INFINITY));
    let refitted: BTreeMap<&str, Constants> = sites.into_par_iter().map(refit).collect();
    let gap = |case: &Case| case.gap(&refitted[case.site.as_str()], Level::Auto);
    cases.par_iter().map(gap).collect()
}
