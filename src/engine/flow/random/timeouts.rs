//! What timeouts cost a ring or a pipeline.
//!
//! A timeout delays only the messages that depend on it, so a run waits for the longest chain of
//! timeouts. They are drawn as points over the whole operation. The chain is found on a grid that is
//! just fine enough for few points to share a cell, so the work follows their number.

use super::chain::{AddedTime, Chain, Coupling};
use super::risk::{Risk, poisson};
use crate::event::Key;
use crate::fabric::Fabric;
use crate::topology::Ends;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const CELLS_PER_TIMEOUT: f64 = 64.0;
/// Where more timeouts than this are to be expected, chains are long and grow evenly. The first
/// steps then stand for all, but never fewer than `LEAST_DRAWN_STEPS`.
const MOST_DRAWN_TIMEOUTS: f64 = 4096.0;
const LEAST_DRAWN_STEPS: u32 = 64;

#[derive(Debug, Clone, Default)]
pub(super) struct Cost {
    pub(super) timeouts: f64,
    /// What the timeouts amid the streams add, and what those of their last packets add to that.
    pub(super) stall_s: f64,
    pub(super) delay_s: f64,
    /// The connections that time out amid their streams, those that wait longest first.
    pub(super) amid: SmallVec<[Ends; 1]>,
    /// The one that waits longest for its last packet.
    pub(super) last: Option<Ends>,
}

/// The expected timeouts of a chain's stages, each summed with those of the stages before it.
pub(super) struct Odds {
    amid: Vec<f64>,
    last: Vec<f64>,
}

impl Odds {
    pub(super) fn new(chain: &Chain, risks: &[Option<Risk>]) -> Self {
        // Under barriers every step has a last packet.
        let inner_ends = match chain.coupling {
            Coupling::Barrier => f64::from(chain.steps() - 1),
            Coupling::Ring | Coupling::Pipeline => 0.0,
        };
        let sums = |expected: &dyn Fn(&Risk) -> f64| {
            let each = risks.iter().map(|risk| risk.as_ref().map_or(0.0, expected));
            let sums = each.scan(0.0, |sum, expected| {
                *sum += expected;
                Some(*sum)
            });
            sums.collect()
        };
        Self {
            amid: sums(&|risk| risk.messages * risk.timeouts + inner_ends * risk.tail_loss()),
            last: sums(&Risk::tail_loss),
        }
    }

    pub(super) fn total(&self) -> f64 {
        total(&self.amid) + total(&self.last)
    }

    /// Draws the timeouts of the last share of a run.
    pub(super) fn draw(
        &self,
        fabric: &Fabric<'_>,
        chain: &Chain,
        risks: &[Option<Risk>],
        key: Key,
        share: f64,
    ) -> Cost {
        let expected = share * total(&self.amid);
        let mut amid = poisson(expected, key.with(0u32));
        let last = poisson(total(&self.last), key.with(1u32));
        if amid + last == 0.0 {
            return Cost::default();
        }
        let coarse = chain.coarsened(coarseness(chain, (amid + last) / share));
        let rows = (f64::from(coarse.messages) * share).ceil().max(1.0) as u32;
        let drawn_rows = ((f64::from(rows) * MOST_DRAWN_TIMEOUTS / amid) as u32)
            .max(LEAST_DRAWN_STEPS)
            .min(rows);
        let scale = f64::from(rows) / f64::from(drawn_rows);
        amid = (amid / scale).round();

        let mut cost = Cost::default();
        let mut cells: FxHashMap<(usize, u32), f64> = FxHashMap::default();
        let mut place =
            |cells: &mut FxHashMap<_, f64>, sums: &[f64], key: Key, row, weight: f64| {
                let stage = sums.partition_point(|&sum| sum <= key.fraction() * total(sums));
                let risk = risks.get(stage)?.as_ref();
                let risk = risk.filter(|risk| !fabric.spares(risk.ends.nics))?;
                let silence = risk.draw_silence(key.with(0u32));
                let block = stage * coarse.stages.len() / risks.len();
                *cells.entry((block, row)).or_default() += silence.length_s;
                cost.timeouts += weight * silence.timeouts;
                Some((risk.ends, silence.length_s))
            };
        let run = |cells: &FxHashMap<(usize, u32), f64>| {
            coarse.run(drawn_rows, |stage, row, _| AddedTime {
                stall_s: cells.get(&(stage, row)).copied().unwrap_or(0.0),
                delay_s: 0.0,
            })
        };
        let plain = run(&cells);
        let mut waits = Vec::new();
        for number in 0..amid as u32 {
            let key = key.with_pair(2, number);
            let row = key.with(1u32).below(drawn_rows as usize) as u32;
            waits.extend(place(&mut cells, &self.amid, key, row, scale));
        }
        let stalled = run(&cells);
        let last_waits = (0..last as u32).filter_map(|number| {
            place(
                &mut cells,
                &self.last,
                key.with_pair(3, number),
                drawn_rows - 1,
                1.0,
            )
        });
        let longest = last_waits.max_by(|one, other| one.1.total_cmp(&other.1));
        cost.last = longest.map(|(ends, _)| ends);
        waits.sort_by(|one, other| other.1.total_cmp(&one.1));
        cost.amid = waits.into_iter().map(|(ends, _)| ends).collect();
        cost.delay_s = run(&cells).end_s - stalled.end_s;
        cost.stall_s = stalled.added_s(plain, drawn_rows, rows);
        cost
    }
}

fn total(sums: &[f64]) -> f64 {
    sums.last().copied().unwrap_or(0.0)
}

/// How many steps one row of the grid stands for.
fn coarseness(chain: &Chain, timeouts: f64) -> u32 {
    let cells = |factor: u32| {
        let rows = f64::from(chain.steps().div_ceil(factor));
        rows * chain.coarse_stages(factor) as f64
    };
    let mut factor = 1;
    while factor < chain.steps() / 2 && cells(2 * factor) >= CELLS_PER_TIMEOUT * timeouts {
        factor *= 2;
    }
    factor
}
