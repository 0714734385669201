//! Refuses, before it starts, work that would take hours or exhaust memory.

use crate::collective::{Choice, Layout};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::scenario::Algorithm;

const MOST_TRAINS: f64 = 1e10;
const MOST_MEMORY: f64 = (16u64 << 30) as f64;
/// Measured on trees: the bytes of a stream in a schedule, and with its connection and messages while it runs.
const PLANNED_STREAM_BYTES: f64 = 220.0;
const RUNNING_STREAM_BYTES: f64 = 2000.0;

/// Counts the chunks that some messages will take at the least.
pub(super) struct Trains<'a> {
    fabric: &'a Fabric<'a>,
    count: f64,
}

impl<'a> Trains<'a> {
    pub(super) fn new(fabric: &'a Fabric<'a>) -> Self {
        Self { fabric, count: 0.0 }
    }

    /// `crowd` is how many connections their sender feeds at once.
    pub(super) fn add(&mut self, messages: u32, bytes: u64, is_contended: bool, crowd: u32) {
        let longest = self
            .fabric
            .limits
            .longest_train(is_contended || crowd > 1, crowd);
        self.count += f64::from(messages) * bytes.div_ceil(longest.0).max(1) as f64;
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.count <= MOST_TRAINS {
            return Ok(());
        }
        let fix =
            "use a smaller size or fewer ranks, leave [engine] at its defaults, or use `estimate`";
        let message = format!(
            "this takes {:.1e} chunks or more, past the limit of {MOST_TRAINS:.0e} (hours); {fix}",
            self.count
        );
        Err(Error::setting("size", message))
    }
}

pub(super) fn check_planning(layout: &Layout, choice: Choice) -> Result<()> {
    let per_channel = match choice.algorithm {
        Algorithm::Direct | Algorithm::HalvingDoubling => 0.0,
        _ if choice.reduces_in_hubs => 4.0 * layout.islands.len() as f64,
        Algorithm::Tree => 4.0 * f64::from(layout.members()),
        _ => f64::from(layout.members()),
    };
    check_memory(
        per_channel * f64::from(choice.channels) * PLANNED_STREAM_BYTES,
        "use fewer ranks or library.channels",
    )
}

pub(super) fn check_running(streams: usize, choice: Choice) -> Result<()> {
    // Its streams run one after another.
    let at_once = if choice.algorithm == Algorithm::HalvingDoubling {
        0.5
    } else {
        1.0
    };
    let fix = "use fewer ranks, or leave out what keeps a few nodes from standing for all: loss, buffers, faults, \
               large jitter, crowded uplinks, a second workload";
    check_memory(streams as f64 * at_once * RUNNING_STREAM_BYTES, fix)
}

fn check_memory(bytes: f64, fix: &str) -> Result<()> {
    if bytes <= MOST_MEMORY {
        return Ok(());
    }
    let [needed, limit] = [bytes, MOST_MEMORY].map(|bytes| bytes / f64::from(1 << 30));
    Err(Error::input(format!(
        "this needs about {needed:.0} GiB of memory, past the limit of {limit} GiB; {fix}; or use `estimate`"
    )))
}
