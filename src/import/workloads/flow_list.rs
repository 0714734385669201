//! The flows that another simulator's traffic file lists.

use crate::import::source::excerpt;
use crate::units::{Bytes, Duration};

/// The most flows in one file.
pub(super) const MAX_FLOWS: usize = 1 << 20;
/// The most endpoints that a file's flows may span.
pub(super) const MAX_ENDPOINTS: usize = 1 << 20;

pub(crate) struct FlowList {
    /// The file's name, for messages.
    pub(crate) file: String,
    /// Every endpoint id is below this count.
    pub(crate) endpoints: usize,
    pub(crate) flows: Vec<Flow>,
}

pub(crate) struct Flow {
    pub(crate) line: usize,
    /// The ids of the sender and the receiver, as the file numbers them.
    pub(crate) ends: [usize; 2],
    pub(crate) size: Bytes,
    pub(crate) start: Duration,
    /// The indices of the flows that must end before this flow starts.
    pub(crate) after: Vec<usize>,
}

/// Reads the ids of a flow's sender and receiver, which must be below `endpoints`.
pub(super) fn ends(from: &str, to: &str, endpoints: usize) -> Result<[usize; 2], String> {
    let ends = [whole(from)?, whole(to)?];
    if let Some(id) = ends.iter().find(|&&id| id >= endpoints) {
        return Err(format!(
            "node {id} is past the limit of {endpoints} nodes, numbered from 0"
        ));
    }
    if ends[0] == ends[1] {
        return Err(format!(
            "node {from} sends to itself; name two different nodes"
        ));
    }
    Ok(ends)
}

pub(super) fn size(text: &str) -> Result<Bytes, String> {
    match text.parse() {
        Ok(0) => {
            Err("size 0, which means an endless flow in htsim, cannot be imported; give a size in bytes".to_owned())
        }
        Ok(bytes) if (1..=Bytes::LIMIT.0).contains(&bytes) => Ok(Bytes(bytes)),
        _ => Err(format!(
            "`{}` is not a flow size; write a whole number of bytes, from 1 up to {}",
            excerpt(text),
            Bytes::LIMIT
        )),
    }
}

/// Reads a start time, in whichever unit the format uses.
pub(super) fn start(text: &str) -> Result<f64, String> {
    let is_time = |time: &f64| time.is_finite() && *time >= 0.0;
    text.parse().ok().filter(is_time).ok_or_else(|| {
        format!(
            "`{}` is not a start time; write a number from 0 up, without a unit",
            excerpt(text)
        )
    })
}

pub(super) fn start_from_picos(picos: f64) -> Result<Duration, String> {
    if picos > Duration::LIMIT.picos() {
        return Err("the start time is past the limit of 100 days; correct it".to_owned());
    }
    Ok(Duration::from_picos(picos))
}

pub(super) fn whole(text: &str) -> Result<usize, String> {
    text.parse()
        .map_err(|_| format!("`{}` is not a whole number; correct it", excerpt(text)))
}

/// Reads the count of flows that a header announces.
pub(super) fn count(text: &str) -> Result<usize, String> {
    match whole(text)? {
        0 => Err("the header counts no flows; write the number of flows to import".to_owned()),
        count if count > MAX_FLOWS => Err(format!(
            "{count} flows are past the limit of {MAX_FLOWS}; import fewer"
        )),
        count => Ok(count),
    }
}
