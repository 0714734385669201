//! A model's sizes, FLOPs and parallel layout, and from them what each GPU does in a training step.

mod action;
mod activations;
mod attention;
pub(crate) mod builtin;
mod chunks;
mod compute;
mod dual_pipe;
mod experts;
mod grid;
mod layer;
mod memory;
mod outline;
mod pass;
mod pipeline;
mod program;
mod recompute;
mod routing;
mod shape;
mod speeds;
mod sync;
mod tensor;
mod timing;
mod work;
mod writer;

pub(crate) use action::{Action, Direction, Exchange, Message, Phase};
pub(crate) use chunks::stage_layers;
pub(crate) use compute::Gpu;
pub(crate) use grid::{Grid, Team};
pub(crate) use memory::Memory;
pub(crate) use outline::Outline;
pub(crate) use program::{Program, Stage};
pub(crate) use speeds::Speeds;
pub(crate) use timing::{PerKind, Timing};
