//! The priority queue with its clock, keyed randomness, and storage by id.

mod arena;
mod id;
mod queue;
mod random;
mod sorted;

pub(crate) use arena::Arena;
pub(crate) use id::id_type;
pub(crate) use queue::EventQueue;
pub(crate) use random::{Key, Purpose, Random};
pub(crate) use sorted::insert_in_time_order;
