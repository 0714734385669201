//! Ports: one for each link or pool of like links, with its arbiter, buffer and load.

mod arbiter;
mod buffer;
mod deadlock;
mod flow_control;
mod load;
mod table;
mod timing;

pub(super) use arbiter::{Arbiter, ArbiterId, Contender, Grant, Next};
pub(super) use load::{Claim, FULL_LOAD, ShortMessage};
pub(super) use table::{PortId, Ports};
pub(super) use timing::Port;
