//! Many runs, and what they add up to.

pub(crate) mod accept;
pub(crate) mod bench;
pub(crate) mod calibrate;
pub(crate) mod compare;
pub(crate) mod critical_path;
pub(crate) mod design;
pub(crate) mod explain;
pub(crate) mod faster_algorithm;
pub(crate) mod formulas;
pub(crate) mod layout;
pub(crate) mod level;
pub(crate) mod pauses;
pub(crate) mod plan;
mod progress;
pub(crate) mod reliability;
pub(crate) mod repeats;
mod root;
pub(crate) mod sensitivity;
pub(crate) mod statistics;
pub(crate) mod suspects;
pub(crate) mod sweep;

pub(crate) use progress::{Parts, Progress, unless_cancelled};
