//! What an NCCL kernel transfers: the collective or peer, the size and the process group.

use super::events::{Args, Event, Field, Job};
use crate::error::Result;
use crate::import::source::excerpt;
use crate::import::workloads::trace_builder::{
    Action, BARRIER_BYTES, Group, Members, Message, Peer, member_in_label,
};
use crate::units::Bytes;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

/// PyTorch's names without underscores, each before any name that it contains, and our names.
const CALLS: [(&str, &str); 11] = [
    ("barrier", "barrier"),
    ("allreduce", "all-reduce"),
    ("allgather", "all-gather"),
    ("reducescatter", "reduce-scatter"),
    ("alltoall", "all-to-all"),
    ("broadcast", "broadcast"),
    ("reduce", "reduce"),
    ("gather", "gather"),
    ("scatter", "scatter"),
    ("send", "send"),
    ("recv", "receive"),
];

/// Our name for a call such as `_allgather_base` or `nccl:all_reduce`. There is none for `wait`,
/// `init` and `coalesced`, which transfer nothing themselves.
pub(super) fn call_named(name: &str) -> Option<&'static str> {
    let letters = name.to_lowercase().replace('_', "");
    let found = CALLS.iter().find(|(theirs, _)| letters.contains(theirs));
    found.map(|&(_, ours)| ours)
}

/// The call that the metadata of a kernel or of `record_param_comms` describes.
pub(super) fn recorded_call(event: &Event) -> Option<&'static str> {
    call_named(&event.args.collective.text()?)
}

/// The process groups of one file.
pub(super) struct Groups {
    world_size: Option<u32>,
    /// The members that `distributedInfo` lists, by the group's name.
    configured: FxHashMap<String, Members>,
    /// Whether a call without a recorded group was taken to span all ranks.
    pub(super) has_assumed: bool,
}

impl Groups {
    pub(super) fn new(job: &Job) -> Self {
        let entries = job.pg_config.as_array().into_iter().flatten();
        let entry = |entry: &Value| {
            Some((
                entry["pg_name"].as_str()?.to_owned(),
                members(&entry["ranks"])?,
            ))
        };
        Self {
            world_size: job.world_size,
            configured: entries.filter_map(entry).collect(),
            has_assumed: false,
        }
    }

    fn of(&mut self, event: &Event) -> Result<Group> {
        let args = &event.args;
        let name = args.group_name.text().unwrap_or_default();
        let size = args.group_size.integer();
        let listed = args.group_ranks.value().and_then(members);
        let members = if size.is_some() && size == self.world_size.map(i64::from) {
            Members::All
        } else if let Some(members) = listed.or_else(|| self.configured.get(&name).cloned()) {
            members
        } else if !name.is_empty() {
            Members::Callers
        } else if let Some((size, world_size)) = size.zip(self.world_size) {
            return Err(event.fault(format!(
                "runs on {size} of the {world_size} ranks, but does not say on which; record the \
                 trace with a newer PyTorch, which writes `Process Group Ranks`"
            )));
        } else {
            self.has_assumed |= self.world_size != Some(1);
            Members::All
        };
        Ok(Group { name, members })
    }
}

/// Reads a list of ranks, which may be in quotes. PyTorch shortens a list of over 30 ranks with
/// `...`, and such a list gives `None`, as does an empty one.
fn members(list: &Value) -> Option<Members> {
    let ranks: Vec<u32> = match list {
        Value::String(text) => serde_json::from_str(text).ok()?,
        list => Vec::deserialize(list).ok()?,
    };
    (!ranks.is_empty()).then(|| Members::of_list(ranks))
}

/// The transfer that a kernel's or `record_param_comms`'s metadata describes. `label` is the
/// `nccl:` label of the same call, which names the peer in releases that write no `Dst Rank`.
pub(super) fn from_metadata(
    event: &Event,
    call: &'static str,
    label: Option<&Event>,
    groups: &mut Groups,
) -> Result<Action> {
    let args = &event.args;
    let count = |field: &Field, key: &str| {
        let count = field.integer().and_then(|count| u64::try_from(count).ok());
        count.ok_or_else(|| {
            event.fault(format!(
                "needs a whole number, zero or more, in `{key}`; export the trace again"
            ))
        })
    };
    let size = if call == "barrier" {
        BARRIER_BYTES
    } else {
        let elements = match call {
            // Only the root of a scatter has an input.
            "scatter" => count(&args.output_elements, "Out msg nelems")?
                .saturating_mul(count(&args.group_size, "Group size")?),
            "receive" => count(&args.output_elements, "Out msg nelems")?,
            _ => count(&args.input_elements, "In msg nelems")?,
        };
        bytes(event, elements, &args.dtype.text().unwrap_or_default())?
    };
    Ok(action(
        call,
        size,
        groups.of(event)?,
        peer(call, args, label),
    ))
}

/// The transfer of a label such as `nccl:all_reduce`, in releases that write no metadata. The label
/// has the shape of the input if the profiler ran with `record_shapes`.
pub(super) fn from_label(label: &Event, groups: &mut Groups) -> Option<Result<Action>> {
    let call = call_named(&label.name)?;
    let shape = label.args.input_shapes.value()?.get(0)?;
    let elements = Vec::<u64>::deserialize(shape)
        .ok()?
        .into_iter()
        .fold(1, u64::saturating_mul);
    let dtype = label.args.input_types.value()?.get(0)?.as_str()?;
    let peer = peer(call, &label.args, Some(label));
    Some(
        bytes(label, elements, dtype)
            .and_then(|size| Ok(action(call, size, groups.of(label)?, peer))),
    )
}

fn action(call: &'static str, size: u64, group: Group, peer: Peer) -> Action {
    match call {
        "send" | "receive" => Action::Message(Message {
            is_send: call == "send",
            peer,
            size,
            tag: 0,
            group,
        }),
        name => Action::Collective { name, size, group },
    }
}

fn peer(call: &str, args: &Args, label: Option<&Event>) -> Peer {
    let field = if call == "send" {
        &args.destination
    } else {
        &args.source
    };
    let rank = field.integer().and_then(|rank| u32::try_from(rank).ok());
    rank.map(Peer::Rank)
        .or_else(|| member_in_label(&label?.name).map(Peer::Member))
        .unwrap_or(Peer::Unrecorded)
}

fn bytes(event: &Event, elements: u64, dtype: &str) -> Result<u64> {
    let Some(element_bytes) = element_bytes(dtype) else {
        return Err(event.fault(format!(
            "has the unknown dtype `{}`; replace it by one of the same width, such as Byte, Half or Float",
            excerpt(dtype)
        )));
    };
    let size = elements.saturating_mul(element_bytes);
    if size > Bytes::LIMIT.0 {
        return Err(event.fault(format!(
            "transfers more than the limit of {}; export the trace again",
            Bytes::LIMIT
        )));
    }
    Ok(size)
}

/// Takes the names of `c10::ScalarType`, and the C++ names that `Input type` has.
fn element_bytes(dtype: &str) -> Option<u64> {
    let name = dtype.trim_start_matches("c10::").to_lowercase();
    Some(match name.as_str() {
        "byte" | "char" | "bool" | "signed char" | "unsigned char" | "qint8" | "quint8" => 1,
        // A 4-bit element is a packed pair.
        _ if name.starts_with("float8_") || name.starts_with("float4_") => 1,
        "half" | "bfloat16" | "short" | "short int" | "uint16" => 2,
        "float" | "int" | "uint32" | "qint32" | "complexhalf" => 4,
        "double" | "long" | "long int" | "uint64" | "complexfloat" | "complex<float>" => 8,
        "complexdouble" | "complex<double>" => 16,
        _ => return None,
    })
}
