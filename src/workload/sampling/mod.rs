//! Sampled nodes: in a large tree, a few islands are simulated and stand for all that are like them.

mod likeness;
mod load;

use super::Setting;
use super::reused::Reused;
use crate::collective;
use crate::engine::{Plan, Shortcuts};
use crate::error::Result;
use crate::fabric::Fabric;
use load::LinkLoad;

/// A schedule with fewer messages than this takes only a moment to simulate whole.
const LEAST_MESSAGES: u64 = 200_000;

/// What is needed to make the whole outcome from a sample's.
#[derive(Debug, Clone, Default)]
pub(super) struct Sampled {
    /// For each member, the member of the sample that finishes when it would.
    pub(super) stand_ins: Vec<u32>,
    /// The traffic of the streams that were left out.
    pub(super) reused: Reused,
}

/// Replaces the schedule of a plan that has the fabric to itself by a sample, if one will do.
pub(super) fn cut_down(
    fabric: &Fabric<'_>,
    setting: &Setting<'_>,
    plan: &mut Plan,
) -> Result<Option<Sampled>> {
    if !may_sample(fabric, plan) {
        return Ok(None);
    }
    let mut load = LinkLoad::new(fabric, plan, setting.run_key);
    let likeness = likeness::of_streams(fabric, plan, &setting.starts, &mut load)?;
    let Some(sample) = collective::sample(&plan.layout, &plan.schedule, &likeness) else {
        return Ok(None);
    };
    // The engine counts the streams of the sample itself.
    for &number in &sample.numbers {
        load.remove(&plan.schedule.streams[number as usize])?;
    }
    let reused = Reused {
        calls: 0,
        islands: Some([sample.kept_islands, plan.layout.islands.len() as u32]),
        packet_hops: load.packet_hops(),
        link_bytes: load.link_bytes(),
    };
    plan.schedule = sample.schedule;
    plan.stream_numbers = sample.numbers;
    Ok(Some(Sampled {
        stand_ins: sample.stand_ins,
        reused,
    }))
}

fn may_sample(fabric: &Fabric<'_>, plan: &Plan) -> bool {
    // Without slots, a sender that is left out would not be held back as its stand-in is.
    let is_paced_tree =
        plan.choice.is_tree(plan.call.op) && plan.choice.slots.is_some() && !plan.call.barrier;
    is_paced_tree
        && Shortcuts::allowed(fabric).sampled_nodes
        && plan.schedule.messages() >= LEAST_MESSAGES
}
