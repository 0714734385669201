//! Fits the constants to some cases, and measures the error on those that a fit has not seen.
//!
//! A case's gap is close to linear in the logarithms of the constants. So the simulator is asked
//! for the slopes once, and every fit is then a small robust regression.

use crate::Result;
use crate::case::{Case, Level};
use crate::constants::Constants;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};

/// Slopes are measured over this change in a constant's logarithm.
const STEP: f64 = -0.03;
/// Gaps over this count by their size and not their square, so that one odd site decides little.
const USUAL_GAP: f64 = 0.02;
/// How firmly a constant is held to its prior, beside a case's weight.
const PRIOR_WEIGHT: f64 = 0.05;
/// The slopes are trusted this far in each round of a full fit.
const ROUNDS: [f64; 3] = [0.3, 0.15, 0.06];
const SWEEPS: usize = 200;

pub(crate) fn gaps(cases: &[&Case], constants: &Constants, level: Level) -> Result<Vec<f64>> {
    let gap = |case: &&Case| case.gap(constants, level);
    cases.par_iter().map(gap).collect()
}

/// The gaps of the cases that count in a fit, as a linear function of the constants' logarithms.
struct Linear<'a> {
    constants: &'a Constants,
    cases: Vec<&'a Case>,
    gaps: Vec<f64>,
    /// For each constant, the cases that it moves, with their slopes.
    slopes: Vec<Vec<(usize, f64)>>,
}

impl<'a> Linear<'a> {
    fn measure(cases: &'a [Case], constants: &'a Constants) -> Result<Self> {
        let cases: Vec<&Case> = cases.iter().filter(|case| case.weight() > 0.0).collect();
        let gaps = gaps(&cases, constants, Level::Quick)?;
        let mut slopes = Vec::new();
        for (index, constant) in constants.list.iter().enumerate() {
            let mut changed = constants.clone();
            changed.list[index].value *= STEP.exp();
            let users = (0..cases.len()).into_par_iter();
            let users = users.filter(|&user| constant.is_used_by(&cases[user].presets));
            let slope = |user: usize| {
                let gap = cases[user].gap(&changed, Level::Quick)?;
                Ok((user, (gap - gaps[user]) / STEP))
            };
            slopes.push(users.map(slope).collect::<Result<_>>()?);
        }
        Ok(Self {
            constants,
            cases,
            gaps,
            slopes,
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

    /// The best constants whose logarithms are within `reach` of the present ones.
    fn solve(&self, left_out: Option<&str>, reach: f64) -> Constants {
        let weights = self.weights(left_out);
        let mut gaps = self.gaps.clone();
        let mut moves = vec![0.0; self.slopes.len()];
        for _ in 0..SWEEPS {
            for (index, constant) in self.constants.list.iter().enumerate() {
                let from_prior = (constant.value / constant.prior).ln() + moves[index];
                let mut curvature = PRIOR_WEIGHT / constant.doubt.powi(2);
                let mut gradient = curvature * from_prior;
                for &(case, slope) in &self.slopes[index] {
                    let weight = weights[case] / gaps[case].hypot(USUAL_GAP);
                    gradient += weight * slope * gaps[case];
                    curvature += weight * slope * slope;
                }
                let most = reach.min((constant.most() / constant.value).ln());
                let moved = (moves[index] - gradient / curvature).clamp(-reach, most);
                for &(case, slope) in &self.slopes[index] {
                    gaps[case] += slope * (moved - moves[index]);
                }
                moves[index] = moved;
            }
        }
        let mut fitted = self.constants.clone();
        for (constant, moved) in fitted.list.iter_mut().zip(moves) {
            constant.value *= moved.exp();
        }
        fitted
    }
}

/// The constants that suit all the cases best.
pub(crate) fn fit(cases: &[Case], mut constants: Constants) -> Result<Constants> {
    for reach in ROUNDS {
        constants = Linear::measure(cases, &constants)?.solve(None, reach);
    }
    Ok(constants)
}

/// Each case's gap, with the constants fitted anew without its site.
pub(crate) fn unseen_gaps(cases: &[Case], constants: &Constants) -> Result<Vec<f64>> {
    let linear = Linear::measure(cases, constants)?;
    let sites: BTreeSet<&str> = cases.iter().map(|case| case.site.as_str()).collect();
    // A constant that only this site knew of may go all the way back to its prior.
    let refit = |site| (site, linear.solve(Some(site), 1.5));
    let refitted: BTreeMap<&str, Constants> = sites.into_iter().map(refit).collect();
    let gap = |case: &Case| case.gap(&refitted[case.site.as_str()], Level::Auto);
    cases.par_iter().map(gap).collect()
}
