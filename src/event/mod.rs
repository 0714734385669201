//! The priority queue with its clock, keyed randomness, and storage by id.

mod arena;
mod queue;
mod random;

pub(crate) use arena::{Arena, NONE};
pub(crate) use queue::EventQueue;
pub(crate) use random::{Key, Purpose, Random};
