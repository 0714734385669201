//! Chakra execution traces: a graph per rank, whose sends, receives and collectives are matched up here.

mod order;
mod wire;

use crate::error::{Error, Result};
use crate::scenario::{Algorithm, Op, Task, Trace, TraceNode, TraceTransfer};
use crate::units::{Bytes, Duration};
use std::collections::BTreeMap;
use wire::Node;

const MOST_NODES: usize = 20_000_000;

const COMPUTE: i32 = 4;
const SEND: i32 = 5;
const RECEIVE: i32 = 6;
const COLLECTIVE: i32 = 7;

/// By `comm_type`.
const COLLECTIVES: [&str; 10] = [
    "all-reduce",
    "reduce",
    "all-gather",
    "gather",
    "scatter",
    "broadcast",
    "all-to-all",
    "reduce-scatter",
    "reduce-scatter",
    "barrier",
];

/// One rank's part in a transfer.
#[derive(Debug, Clone, Copy)]
struct End {
    rank: u32,
    /// Its place among the rank's nodes.
    node: u32,
    size: u64,
    /// Of a collective.
    name: &'static str,
}

/// Takes the files rank by rank.
#[derive(Default)]
pub(crate) struct Reader {
    trace: Trace,
    nodes: usize,
    /// By sender, receiver and tag: the sends and the receives, in order.
    sends: BTreeMap<(u32, u32, i128), [Vec<End>; 2]>,
    /// By process group, if one is named, and rank.
    collectives: BTreeMap<Option<String>, BTreeMap<u32, Vec<End>>>,
    unknown_kinds: BTreeMap<i32, usize>,
    untimed: usize,
}

impl Reader {
    pub(crate) fn add_rank(&mut self, bytes: &[u8]) -> Result<()> {
        let nodes = wire::decode(bytes, MOST_NODES - self.nodes)?;
        self.nodes += nodes.len();
        let mut graph = Vec::new();
        for (place, (node, dependents)) in (0..).zip(order::sort(nodes)?) {
            graph.push(TraceNode {
                id: node.id,
                task: self.task(&node, place)?,
                dependents,
            });
        }
        self.trace.ranks.push(graph);
        Ok(())
    }

    /// A transfer's task is filled in once all its ends are known.
    fn task(&mut self, node: &Node, place: u32) -> Result<Task> {
        let (rank, on_host) = (
            self.trace.ranks.len() as u32,
            node.number("is_cpu_op").is_some_and(|flag| flag != 0),
        );
        let number = |name: &str, most: u64| match node.number(name) {
            Some(number) if (0..=i128::from(most)).contains(&number) => Ok(number as u64),
            Some(number) => Err(Error::input(format!(
                "node {} has {name} = {number}; use 0 to {most}",
                node.id
            ))),
            None => Err(Error::input(format!(
                "node {} lacks the attribute {name}; add it",
                node.id
            ))),
        };
        let end = |name| {
            Ok::<_, Error>(End {
                rank,
                node: place,
                size: number("comm_size", Bytes::LIMIT.0)?,
                name,
            })
        };
        let peer = |name| number(name, u32::MAX.into()).map(|peer| peer as u32);
        // A captured trace marks the host's launches of transfers as transfers too.
        let is_launch = on_host
            && ["comm_type", "comm_src", "comm_dst"]
                .iter()
                .all(|name| node.number(name).is_none());
        let tag = node.number("comm_tag").unwrap_or(0);
        match node.kind {
            SEND if !is_launch => self
                .sends
                .entry((rank, peer("comm_dst")?, tag))
                .or_default()[0]
                .push(end("")?),
            RECEIVE if !is_launch => self
                .sends
                .entry((peer("comm_src")?, rank, tag))
                .or_default()[1]
                .push(end("")?),
            COLLECTIVE if !is_launch => {
                let end = match COLLECTIVES[number("comm_type", 9)? as usize] {
                    name @ "barrier" => End {
                        rank,
                        node: place,
                        size: 4,
                        name,
                    },
                    name => end(name)?,
                };
                let group = node.text("pg_name").filter(|name| !name.is_empty());
                self.collectives
                    .entry(group)
                    .or_default()
                    .entry(rank)
                    .or_default()
                    .push(end);
            }
            1 => {}
            2..=COLLECTIVE if node.duration_micros > 0 => {
                return Ok(Task::Compute {
                    time: Duration::from_micros(1) * node.duration_micros,
                    on_host,
                });
            }
            COMPUTE => {
                self.untimed += usize::from(node.number("num_ops").is_some_and(|count| count > 0))
            }
            2..=COLLECTIVE => {}
            kind => *self.unknown_kinds.entry(kind).or_default() += 1,
        }
        Ok(Task::Nothing)
    }

    pub(crate) fn finish(mut self) -> Result<Trace> {
        if self.nodes == 0 {
            return Err(Error::input("the trace has no nodes; export it again"));
        }
        self.match_sends()?;
        for (name, by_rank) in std::mem::take(&mut self.collectives) {
            self.match_collectives(name, by_rank)?;
        }
        let unknown = self
            .unknown_kinds
            .iter()
            .map(|(kind, count)| format!("{count} of the unknown type {kind}"));
        let untimed = (self.untimed > 0).then(|| {
            format!(
                "{} with a count of operations but no duration",
                self.untimed
            )
        });
        let warning =
            |nodes| format!("some of the trace's nodes take no time in the replay: {nodes}");
        self.trace.warnings = unknown.chain(untimed).map(warning).collect();
        Ok(self.trace)
    }

    fn place(&self, end: &End) -> String {
        format!(
            "node {} of rank {}",
            self.trace.ranks[end.rank as usize][end.node as usize].id, end.rank
        )
    }

    fn add_transfer(&mut self, transfer: TraceTransfer, ends: impl IntoIterator<Item = End>) {
        let index = self.trace.transfers.len() as u32;
        self.trace.transfers.push(transfer);
        for (member, end) in (0..).zip(ends) {
            self.trace.ranks[end.rank as usize][end.node as usize].task = Task::Join {
                transfer: index,
                member,
            };
        }
    }

    fn match_sends(&mut self) -> Result<()> {
        for ((from, to, tag), [sends, receives]) in std::mem::take(&mut self.sends) {
            let unmatched = match (sends.get(receives.len()), receives.get(sends.len())) {
                (Some(send), _) => Some((send, "send to", to, "receive")),
                (_, Some(receive)) => Some((receive, "receive from", from, "send")),
                _ => None,
            };
            if let Some((end, what, peer, partner)) = unmatched {
                let why = match (peer as usize) < self.trace.ranks.len() {
                    true => format!("which has no {partner} for it"),
                    false => "whose file is missing".to_owned(),
                };
                let place = self.place(end);
                return Err(Error::input(format!(
                    "{place} is an unmatched {what} rank {peer}, with tag {tag}, {why}"
                )));
            }
            if from == to {
                continue;
            }
            if self
                .trace
                .groups
                .last()
                .is_none_or(|last| *last != [to, from])
            {
                self.trace.groups.push(vec![to, from]);
            }
            let group = self.trace.groups.len() as u32 - 1;
            for (send, receive) in sends.into_iter().zip(receives) {
                if send.size > receive.size {
                    let [sender, receiver] = [send, receive].map(|end| self.place(&end));
                    let message = format!(
                        "{sender} sends {} bytes, and {receiver} receives {}",
                        send.size, receive.size
                    );
                    return Err(Error::input(message));
                }
                let transfer = TraceTransfer {
                    group,
                    op: Op::Reduce,
                    size: send.size,
                    algorithm: Algorithm::Direct,
                    is_send: true,
                };
                self.add_transfer(transfer, [receive, send]);
            }
        }
        Ok(())
    }

    /// A named group has the ranks that use it. As in NCCL, its collectives match in order and run one at a time.
    fn match_collectives(
        &mut self,
        name: Option<String>,
        mut by_rank: BTreeMap<u32, Vec<End>>,
    ) -> Result<()> {
        if name.is_none() {
            (0..self.trace.ranks.len() as u32)
                .for_each(|rank| _ = by_rank.entry(rank).or_default());
        }
        let (group, members) = (self.trace.groups.len() as u32, by_rank.len() as u64);
        self.trace.groups.push(by_rank.keys().copied().collect());
        let longest = by_rank
            .values()
            .max_by_key(|ends| ends.len())
            .cloned()
            .unwrap_or_default();
        for (index, first) in longest.iter().enumerate() {
            let partner = |(rank, ends): (&u32, &Vec<End>)| match ends.get(index) {
                Some(end) if end.name == first.name => Ok(*end),
                other => {
                    let has = other.map_or("no more collectives".to_owned(), |end| {
                        format!("{} there", end.name)
                    });
                    let place = self.place(first);
                    Err(Error::input(format!(
                        "{place} is an unmatched {}: rank {rank} has {has}",
                        first.name
                    )))
                }
            };
            let ends: Vec<End> = by_rank.iter().map(partner).collect::<Result<_>>()?;
            // `comm_size` is one rank's input.
            let input = ends.iter().map(|end| end.size).max().unwrap_or(0);
            let (op, size, algorithm) = match first.name {
                "all-gather" => (
                    Op::AllGather,
                    input.saturating_mul(members).min(Bytes::LIMIT.0),
                    Algorithm::Auto,
                ),
                "gather" => (Op::Reduce, input, Algorithm::Direct),
                "scatter" => (Op::Broadcast, input / members, Algorithm::Direct),
                name => (
                    name.parse().unwrap_or(Op::AllReduce),
                    input,
                    Algorithm::Auto,
                ),
            };
            self.add_transfer(
                TraceTransfer {
                    group,
                    op,
                    size,
                    algorithm,
                    is_send: false,
                },
                ends,
            );
        }
        for pair in by_rank.values().flat_map(|ends| ends.windows(2)) {
            self.trace.ranks[pair[0].rank as usize][pair[0].node as usize]
                .dependents
                .push(pair[1].node);
        }
        Ok(())
    }
}
