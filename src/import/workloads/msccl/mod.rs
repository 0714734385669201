//! MSCCL's XML, which spells out a collective as the steps of each GPU's thread blocks.

mod execute;

use crate::error::{Error, Result};
use crate::import::source::excerpt;
use crate::scenario::{Op, Program};
use roxmltree::{Document, Node};

const MAX_RANKS: u32 = 4096;
/// The limit on the chunks of all buffers of one GPU, and on those of all GPUs times their number.
const MAX_CHUNKS: u32 = 1 << 20;
const MAX_TERMS: u64 = 1 << 28;

/// Some chunks in a row of one of a GPU's buffers.
#[derive(Debug, Clone, Copy)]
struct Place {
    buffer: Buffer,
    offset: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Buffer {
    Input,
    Output,
    Scratch,
}

/// A step sums what it receives and what it reads, and then writes and sends the sum.
#[derive(Debug)]
struct Step {
    receives: bool,
    reads: Vec<Place>,
    writes: Option<Place>,
    sends: bool,
    chunks: u32,
    /// A thread block of the same GPU, and its step that must be done first.
    waits_for: Option<(usize, usize)>,
}

#[derive(Debug)]
struct ThreadBlock {
    rank: u32,
    /// Its place among its GPU's.
    id: u32,
    channel: u32,
    sends_to: Option<u32>,
    receives_from: Option<u32>,
    steps: Vec<Step>,
}

struct Algorithm {
    op: Op,
    ranks: u32,
    chunks: u32,
    is_in_place: bool,
    blocks: Vec<ThreadBlock>,
}

pub(crate) fn parse(text: &str) -> Result<Program> {
    let document = Document::parse(text)
        .map_err(|error| Error::input(format!("is not XML: {error}; give an MSCCL algorithm")))?;
    let algorithm = read(document.root_element())?;
    // A missing dependency shows if the thread blocks take their turns in the other order.
    let blocks = 0..algorithm.blocks.len();
    execute::run(&algorithm, &Vec::from_iter(blocks.clone().rev()))?;
    Ok(Program {
        op: algorithm.op,
        ranks: algorithm.ranks,
        chunks: algorithm.chunks,
        sends: execute::run(&algorithm, &Vec::from_iter(blocks))?,
    })
}

fn read(root: Node<'_, '_>) -> Result<Algorithm> {
    if !root.has_tag_name("algo") {
        return Err(fault(root, "is no <algo>; give an MSCCL algorithm"));
    }
    let op = match word(root, "coll")?.replace('_', "").as_str() {
        "allreduce" => Op::AllReduce,
        "allgather" => Op::AllGather,
        "reducescatter" => Op::ReduceScatter,
        "alltoall" => Op::AllToAll,
        _ => {
            return Err(fault(
                root,
                "has a `coll` that cannot be checked; use allreduce, allgather, reducescatter or alltoall",
            ));
        }
    };
    let ranks = number(root, "ngpus", MAX_RANKS)?;
    let chunks = number(root, "nchunksperloop", MAX_CHUNKS)?;
    if ranks < 2 || chunks == 0 || (op != Op::AllReduce && !chunks.is_multiple_of(ranks)) {
        return Err(fault(
            root,
            "needs two GPUs or more, and an nchunksperloop that they can divide",
        ));
    }
    if u64::from(ranks).pow(2) * u64::from(chunks) > MAX_TERMS {
        return Err(fault(
            root,
            "is too large to check; ngpus² × nchunksperloop passes the limit of 2^28",
        ));
    }
    let mut blocks = Vec::new();
    for gpu in root.children().filter(|child| child.has_tag_name("gpu")) {
        let rank = number(gpu, "id", ranks - 1)?;
        let first = blocks.len();
        let own: Vec<_> = gpu
            .children()
            .filter(|child| child.has_tag_name("tb"))
            .collect();
        for (id, &block) in (0..).zip(&own) {
            if number(block, "id", u32::MAX)? != id {
                return Err(fault(
                    block,
                    "is out of order; number a GPU's thread blocks from 0",
                ));
            }
            let steps = block.children().filter(|child| child.has_tag_name("step"));
            blocks.push(ThreadBlock {
                rank,
                id,
                channel: number(block, "chan", u32::MAX)?,
                sends_to: optional(block, "send", ranks - 1)?,
                receives_from: optional(block, "recv", ranks - 1)?,
                steps: steps
                    .map(|step| read_step(step, first, own.len()))
                    .collect::<Result<_>>()?,
            });
        }
    }
    Ok(Algorithm {
        op,
        ranks,
        chunks,
        is_in_place: root.attribute("inplace") == Some("1"),
        blocks,
    })
}

/// The step's GPU has `count` thread blocks, which begin at `first` in the list of all.
fn read_step(step: Node<'_, '_>, first: usize, count: usize) -> Result<Step> {
    let source = || place(step, "srcbuf", "srcoff");
    let target = || place(step, "dstbuf", "dstoff");
    let kind = word(step, "type")?;
    let (reads, writes) = match kind {
        "s" | "rrs" => (vec![source()?], None),
        "r" | "rcs" => (Vec::new(), Some(target()?)),
        "rrc" | "rrcs" | "cpy" => (vec![source()?], Some(target()?)),
        "re" => (vec![source()?, target()?], Some(target()?)),
        "nop" => (Vec::new(), None),
        _ => {
            return Err(fault(
                step,
                "has an unknown type; use s, r, rcs, rrs, rrc, rrcs, cpy, re or nop",
            ));
        }
    };
    let block = optional(step, "depid", count as u32 - 1)?;
    let earlier = optional(step, "deps", u32::MAX)?;
    Ok(Step {
        receives: kind.starts_with('r') && kind != "re",
        reads,
        writes,
        sends: kind.ends_with('s'),
        chunks: if kind == "nop" {
            0
        } else {
            number(step, "cnt", MAX_CHUNKS)?
        },
        waits_for: block
            .zip(earlier)
            .map(|(block, step)| (first + block as usize, step as usize)),
    })
}

fn place(step: Node<'_, '_>, buffer: &str, offset: &str) -> Result<Place> {
    let buffer = match word(step, buffer)? {
        "i" => Buffer::Input,
        "o" => Buffer::Output,
        "s" => Buffer::Scratch,
        _ => {
            return Err(fault(
                step,
                &format!("has an unknown {buffer}; use i, o or s"),
            ));
        }
    };
    Ok(Place {
        buffer,
        offset: number(step, offset, MAX_CHUNKS)?,
    })
}

fn word<'a>(element: Node<'a, '_>, name: &str) -> Result<&'a str> {
    element
        .attribute(name)
        .ok_or_else(|| fault(element, &format!("lacks `{name}`; add it")))
}

fn number(element: Node<'_, '_>, name: &str, most: u32) -> Result<u32> {
    let text = word(element, name)?;
    let number = text.parse().ok().filter(|&number| number <= most);
    number.ok_or_else(|| {
        fault(
            element,
            &format!("has {name}=\"{}\"; use 0 to {most}", excerpt(text)),
        )
    })
}

/// The file writes -1 for none.
fn optional(element: Node<'_, '_>, name: &str, most: u32) -> Result<Option<u32>> {
    match word(element, name)? {
        "-1" => Ok(None),
        _ => number(element, name, most).map(Some),
    }
}

fn line(element: Node<'_, '_>) -> u32 {
    element.document().text_pos_at(element.range().start).row
}

fn fault(element: Node<'_, '_>, what: &str) -> Error {
    let name = excerpt(element.tag_name().name());
    Error::input(format!("the <{name}> on line {} {what}", line(element)))
}
