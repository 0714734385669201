//! The engines, which move a workload's data over the fabric.

pub(crate) mod chunk;

pub(crate) use chunk::{
    ConnectionId, Counters, Crossings, Network, Notice, Observation, Outgoing, Traffic,
};
