//! Cuts the schedule of a large tree down to one site of each kind and its neighbours. A site is an island, or a switch
//! that sums.
//!
//! Two streams are twins if they cross like links with like data, and wait for twins. Two sites are of a kind if they
//! send and receive twins. So a slow link or a late rank makes a kind of its own, as does each site that waits for it.
//!
//! A kept site has all its streams, also those to and from sites that are left out, so that its ports are as busy as
//! they would be. Whoever waits for such a stream also waits for its twin between two kept sites, which meets the
//! queues at both ends.

use super::schedule::{Actor, Need, Stream};
use super::{Layout, Schedule};
use crate::event::Key;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The part of a schedule that stands for the whole.
pub(crate) struct Sample {
    pub(crate) schedule: Schedule,
    /// By stream, its number in the whole schedule.
    pub(crate) numbers: Vec<u32>,
    /// By member, the one that finishes when it would.
    pub(crate) stand_ins: Vec<u32>,
    pub(crate) kept_islands: u32,
}

/// `likeness` tells streams apart by all but what they wait for. None unless a third of the islands can be left out.
pub(crate) fn sample(layout: &Layout, whole: &Schedule, likeness: &[Key]) -> Option<Sample> {
    let colours = colours(whole, likeness);
    let ends: Vec<[usize; 2]> = whole
        .streams
        .iter()
        .map(|stream| sites_of(layout, whole, stream))
        .collect();
    let mut kinds = vec![0u64; layout.islands.len() + whole.switches.len()];
    for (ends, colour) in ends.iter().zip(&colours) {
        for (side, &site) in (0u32..).zip(ends) {
            kinds[site] = kinds[site].wrapping_add(colour.with(side).0);
        }
    }
    // By kind, its first site and how many it has.
    let mut census: FxHashMap<u64, (usize, u32)> = FxHashMap::default();
    kinds
        .iter()
        .enumerate()
        .for_each(|(site, &kind)| census.entry(kind).or_insert((site, 0)).1 += 1);
    let mut is_first = vec![false; kinds.len()];
    census
        .values()
        .for_each(|&(first, _)| is_first[first] = true);
    let mut is_kept = is_first.clone();
    // Without the neighbours, which have queues of their own, the time comes out up to 2% short.
    for &[from, to] in &ends {
        is_kept[to] |= is_first[from] && from < layout.islands.len();
    }

    // The commonest kind of site gives the most typical twin.
    let merit = |id: usize| {
        (
            census[&kinds[ends[id][0]]].1,
            is_first[ends[id][1]],
            Reverse(id),
        )
    };
    let mut twins: FxHashMap<u64, usize> = FxHashMap::default();
    for id in (0..ends.len()).filter(|&id| is_first[ends[id][0]]) {
        let best = twins.entry(colours[id].0).or_insert(id);
        *best = std::cmp::max_by_key(*best, id, |&id| merit(id));
    }
    twins.values().for_each(|&id| is_kept[ends[id][1]] = true);
    let kept_islands = is_kept[..layout.islands.len()]
        .iter()
        .filter(|&&is_kept| is_kept)
        .count();
    if 3 * kept_islands > 2 * layout.islands.len() {
        return None;
    }

    let kept_ends = |id: u32| {
        ends[id as usize]
            .iter()
            .filter(|&&site| is_kept[site])
            .count()
    };
    let numbers: Vec<u32> = (0..ends.len() as u32)
        .filter(|&id| kept_ends(id) > 0)
        .collect();
    let mut places = vec![u32::MAX; ends.len()];
    (0..)
        .zip(&numbers)
        .for_each(|(place, &id)| places[id as usize] = place);
    let redirect = |need: &Need| {
        let twin = (kept_ends(need.counter) < 2).then(|| twins[&colours[need.counter as usize].0]);
        let counters = twin
            .into_iter()
            .chain([need.counter as usize])
            .map(|id| places[id]);
        counters
            .filter(|&place| place != u32::MAX)
            .map(|place| need.on(place))
            .collect::<Vec<_>>()
    };
    let streams = numbers.iter().map(|&id| &whole.streams[id as usize]);
    let streams = streams.map(|stream| Stream {
        needs: stream.needs.iter().flat_map(redirect).collect(),
        ..stream.clone()
    });

    let mut stand_ins = vec![0; layout.ranks.len()];
    for (site, island) in layout.islands.iter().enumerate() {
        let like = &layout.islands[if is_kept[site] {
            site
        } else {
            census[&kinds[site]].0
        }];
        island
            .members
            .iter()
            .zip(&like.members)
            .for_each(|(&member, &other)| stand_ins[member as usize] = other);
    }
    let schedule = Schedule {
        streams: streams.collect(),
        switches: whole.switches.clone(),
        ..*whole
    };
    Some(Sample {
        schedule,
        numbers,
        stand_ins,
        kept_islands: kept_islands as u32,
    })
}

fn sites_of(layout: &Layout, schedule: &Schedule, stream: &Stream) -> [usize; 2] {
    let site = |actor: Actor| match schedule
        .switch(actor)
        .map_or(Some(actor), |switch| switch.beside)
    {
        Some(member) => layout.island_index(member) as usize,
        None => layout.islands.len() + (actor - schedule.members) as usize,
    };
    [stream.from, schedule.piece(stream, 0).to].map(site)
}

/// Each stream's likeness, refined by the colours of those that it waits for. None waits for itself through others.
fn colours(schedule: &Schedule, likeness: &[Key]) -> Vec<Key> {
    let (mut colours, mut is_known) = (likeness.to_vec(), vec![false; likeness.len()]);
    let mut pending = Vec::new();
    for first in 0..likeness.len() {
        pending.push(first);
        while let Some(&id) = pending.last() {
            let inputs = schedule.streams[id]
                .needs
                .iter()
                .map(|need| need.counter as usize)
                .filter(|&input| input != id);
            if let Some(unknown) = inputs.clone().find(|&input| !is_known[input]) {
                pending.push(unknown);
                continue;
            }
            colours[id] = likeness[id]
                .with(inputs.fold(0u64, |sum, input| sum.wrapping_add(colours[input].0)));
            is_known[id] = true;
            pending.pop();
        }
    }
    colours
}
