//! The peers of sends and receives that Chakra's converter wrote, which lack `comm_dst` and
//! `comm_src`.
//!
//! The converter gives a kernel the inputs of the operator that launched it, and a control
//! dependency on that operator. The operator is `record_param_comms`, whose inputs hold the peer
//! just before the call's name, or a label such as `nccl:send 0->1`. Both count the peer within
//! the process group.

use super::wire::Node;
use crate::import::source::pattern;
use crate::import::workloads::trace_builder::member_in_label;
use rustc_hash::FxHashMap;

/// The kernel, its label, `record_param_comms` and `c10d::send`.
const SEARCHED_CALLERS: usize = 4;

pub(super) struct RecordedPeer {
    pub(super) member: u32,
    pub(super) group_name: Option<String>,
}

/// The peers that can be found for the nodes that `is_wanted` selects, by node id.
pub(super) fn recorded(
    nodes: &[Node],
    is_wanted: impl Fn(&Node) -> bool,
) -> FxHashMap<u64, RecordedPeer> {
    if !nodes.iter().any(&is_wanted) {
        return FxHashMap::default();
    }
    // Each node is searched once, however many nodes it launched.
    let by_id: FxHashMap<u64, (&Node, Option<RecordedPeer>)> = nodes
        .iter()
        .map(|node| (node.id, (node, in_node(node))))
        .collect();
    let search = |node: &Node| {
        let callers = std::iter::successors(by_id.get(&node.id), |(node, _)| {
            by_id.get(node.control_dependencies.first()?)
        });
        let mut found = callers
            .take(SEARCHED_CALLERS)
            .filter_map(|(_, peer)| peer.as_ref());
        let nearest = found.next()?;
        let group_name = nearest
            .group_name
            .clone()
            .or_else(|| found.next()?.group_name.clone());
        Some((
            node.id,
            RecordedPeer {
                member: nearest.member,
                group_name,
            },
        ))
    };
    nodes
        .iter()
        .filter(|node| is_wanted(node))
        .filter_map(search)
        .collect()
}

fn in_node(node: &Node) -> Option<RecordedPeer> {
    let in_inputs = || {
        let values = std::str::from_utf8(&node.inputs.as_ref()?.values).ok()?;
        // Such as `['3', 'undefined'], 1, 'send'`: the group's name and description, then the peer.
        let call = pattern!(
            r#"(?:[\[(]['"](\w{1,64})['"], ['"][^'"]*['"][\])], )?(\d+), ['"](?:send|recv)['"]"#
        );
        let parts = call.captures(values)?;
        Some(RecordedPeer {
            member: parts[2].parse().ok()?,
            group_name: parts.get(1).map(|name| name.as_str().to_owned()),
        })
    };
    in_inputs().or_else(|| {
        let member = member_in_label(std::str::from_utf8(&node.name).ok()?)?;
        Some(RecordedPeer {
            member,
            group_name: None,
        })
    })
}
