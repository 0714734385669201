//! Reliable connections: messages in, trains out, and recovery from loss.

mod connection;
mod flight;
mod loss;
mod receiver;
mod recovery;
mod routes;
mod sender;
mod timeout;
mod trains;

pub(super) use connection::Connection;
pub(crate) use connection::{ConnectionId, Outgoing};
pub(super) use flight::{Flight, Message, Stage};
pub(super) use loss::Losses;
