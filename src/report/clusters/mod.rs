//! What `accept` and `calibrate` print.

pub(crate) mod accept;
pub(crate) mod accept_json;
mod accept_verdict;
pub(crate) mod calibrate;
mod hosts;
