//! A model's sizes, FLOPs and parallel layout, and from them what each GPU does in a training step.

mod action;
mod activations;
pub(crate) mod builtin;
mod chunks;
mod compute;
mod grid;
mod layer;
mod memory;
mod pass;
mod pipeline;
mod program;
mod shape;
mod speeds;
mod sync;
mod timing;
mod writer;

pub(crate) use action::{Action, Direction, Exchange, Phase};
pub(crate) use grid::{Grid, Team};
pub(crate) use memory::Memory;
pub(crate) use program::{Program, Stage};
pub(crate) use speeds::Speeds;
pub(crate) use timing::{PerKind, Timing};
