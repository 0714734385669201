//! The `sampled-nodes` shortcut: cuts the schedule of a large tree down to one site of each kind
//! and its neighbours. A site is an island, or a fabric switch that sums.
//!
//! Two streams are alike if they cross like links with like data, and wait for like streams. Two
//! sites are of one kind if they send and receive like streams. So a slow link or a late rank makes
//! a kind of its own, as does each site that waits for it.
//!
//! A sampled site keeps all its streams, also those to and from sites that are left out, so that
//! its ports are as busy as they would be. Whoever waits for such a stream also waits for a like
//! stream between two sampled sites, which meets the queues at both ends.

use super::schedule::{Actor, Stream};
use super::{Layout, Schedule};
use crate::event::Key;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cmp::Reverse;

/// The part of a schedule that stands for the whole.
pub(crate) struct Sample {
    pub(crate) schedule: Schedule,
    /// Each stream's number in the whole schedule.
    pub(crate) numbers: Vec<u32>,
    /// For each member, the sampled one that finishes when it would.
    pub(crate) stand_ins: Vec<u32>,
    pub(crate) kept_islands: u32,
}

/// The sites that a stream joins. The islands are numbered first, and then the switches.
#[derive(Clone, Copy)]
struct StreamSites {
    from: usize,
    to: usize,
}

/// The sites that send and receive like streams.
#[derive(Clone, Copy)]
struct SiteKind {
    first_site: usize,
    sites: u32,
}

/// Samples a schedule, unless that would leave out less than a third of the islands. `likeness`
/// tells streams apart by all but what they wait for.
pub(crate) fn sample(layout: &Layout, whole: &Schedule, likeness: &[Key]) -> Option<Sample> {
    let islands = layout.islands.len();
    let colours = colours(whole, likeness);
    let ends: Vec<StreamSites> = whole
        .streams
        .iter()
        .map(|stream| sites_of(layout, whole, stream))
        .collect();
    let kinds = site_kinds(islands + whole.switches.len(), &ends, &colours);
    let typical = typical_streams(&ends, &colours, &kinds);

    let mut is_sampled: Vec<bool> = (0..kinds.len())
        .map(|site| is_first(&kinds, site))
        .collect();
    // Without the neighbours, which have queues of their own, the time comes out up to 2% short.
    for stream in &ends {
        if stream.from < islands && is_first(&kinds, stream.from) {
            is_sampled[stream.to] = true;
        }
    }
    for &id in typical.values() {
        is_sampled[ends[id].to] = true;
    }
    let kept_islands = (0..islands).filter(|&site| is_sampled[site]).count();
    if 3 * kept_islands > 2 * islands {
        return None;
    }

    let mut numbers = Vec::new();
    let mut number_in_sample = vec![None; ends.len()];
    for (id, stream) in ends.iter().enumerate() {
        if is_sampled[stream.from] || is_sampled[stream.to] {
            number_in_sample[id] = Some(numbers.len() as u32);
            numbers.push(id as u32);
        }
    }
    let renumber = |stream: &Stream| {
        let mut needs = SmallVec::new();
        for need in &stream.needs {
            let input = need.counter as usize;
            let is_within_sample = is_sampled[ends[input].from] && is_sampled[ends[input].to];
            if !is_within_sample
                && let Some(like_stream) = number_in_sample[typical[&colours[input].0]]
            {
                needs.push(need.on(like_stream));
            }
            if let Some(number) = number_in_sample[input] {
                needs.push(need.on(number));
            }
        }
        Stream {
            needs,
            ..stream.clone()
        }
    };
    let streams = numbers
        .iter()
        .map(|&id| renumber(&whole.streams[id as usize]));
    let schedule = Schedule {
        streams: streams.collect(),
        switches: whole.switches.clone(),
        ..*whole
    };
    Some(Sample {
        schedule,
        numbers,
        stand_ins: stand_ins(layout, &kinds, &is_sampled),
        kept_islands: kept_islands as u32,
    })
}

fn sites_of(layout: &Layout, schedule: &Schedule, stream: &Stream) -> StreamSites {
    let site = |actor: Actor| {
        let member = match schedule.switch(actor) {
            Some(switch) => switch.beside,
            None => Some(actor),
        };
        match member {
            Some(member) => layout.island_index(member) as usize,
            None => layout.islands.len() + (actor - schedule.members) as usize,
        }
    };
    StreamSites {
        from: site(stream.from),
        to: site(schedule.piece(stream, 0).to),
    }
}

/// Each stream's likeness, refined by the colours of those that it waits for, so that like streams
/// have the same colour. No stream may wait for itself through others.
fn colours(schedule: &Schedule, likeness: &[Key]) -> Vec<Key> {
    let mut colours = likeness.to_vec();
    let mut is_known = vec![false; likeness.len()];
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
                debug_assert!(pending.len() < likeness.len(), "streams wait in a cycle");
                pending.push(unknown);
                continue;
            }
            let input_sum = inputs.fold(0u64, |sum, input| sum.wrapping_add(colours[input].0));
            colours[id] = likeness[id].with(input_sum);
            is_known[id] = true;
            pending.pop();
        }
    }
    colours
}

/// Each site's kind.
fn site_kinds(sites: usize, ends: &[StreamSites], colours: &[Key]) -> Vec<SiteKind> {
    const SENT: u32 = 0;
    const RECEIVED: u32 = 1;
    let mut hashes = vec![0u64; sites];
    for (stream, colour) in ends.iter().zip(colours) {
        hashes[stream.from] = hashes[stream.from].wrapping_add(colour.with(SENT).0);
        hashes[stream.to] = hashes[stream.to].wrapping_add(colour.with(RECEIVED).0);
    }
    let mut kinds = FxHashMap::default();
    for (site, &hash) in hashes.iter().enumerate() {
        let kind = kinds.entry(hash).or_insert(SiteKind {
            first_site: site,
            sites: 0,
        });
        kind.sites += 1;
    }
    hashes.iter().map(|hash| kinds[hash]).collect()
}

/// Whether a site is the first of its kind. Such a site is always sampled.
fn is_first(kinds: &[SiteKind], site: usize) -> bool {
    kinds[site].first_site == site
}

/// For each colour, the stream that stands for all like streams.
fn typical_streams(
    ends: &[StreamSites],
    colours: &[Key],
    kinds: &[SiteKind],
) -> FxHashMap<u64, usize> {
    // The commonest kind of sender is the most typical. Next, prefer a receiver that is sampled
    // anyway.
    let preference = |id: usize| {
        let StreamSites { from, to } = ends[id];
        (kinds[from].sites, is_first(kinds, to), Reverse(id))
    };
    let mut typical = FxHashMap::default();
    for (id, stream) in ends.iter().enumerate() {
        if is_first(kinds, stream.from) {
            let best = typical.entry(colours[id].0).or_insert(id);
            if preference(id) > preference(*best) {
                *best = id;
            }
        }
    }
    typical
}

/// A member of an island that is left out finishes with its counterpart in the first like island.
fn stand_ins(layout: &Layout, kinds: &[SiteKind], is_sampled: &[bool]) -> Vec<u32> {
    let mut stand_ins = vec![0; layout.ranks.len()];
    for (site, island) in layout.islands.iter().enumerate() {
        let sampled_site = if is_sampled[site] {
            site
        } else {
            kinds[site].first_site
        };
        let sampled = &layout.islands[sampled_site];
        for (&member, &stand_in) in island.members.iter().zip(&sampled.members) {
            stand_ins[member as usize] = stand_in;
        }
    }
    stand_ins
}
