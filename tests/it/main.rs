//! The product from outside, through the binary and the public API. One crate, so that it links once.

mod clusters;
mod common;
mod design;
mod encodings;
mod engine;
mod levels;
mod loss;
mod serve;
mod stdin_and_json;
mod studies;
mod training;
mod transports;
