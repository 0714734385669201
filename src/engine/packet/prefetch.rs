//! Loads what the next events will read into the processor's cache. It changes no result.
//!
//! On a large fabric nearly every event misses the cache. Loads that are made together wait for
//! memory together, where the events would wait one after another.

use super::Event;
use super::connection::Connection;
use super::header::{Leg, Packets};
use super::link::Links;
use super::priorities::Priority;
use super::routing::{Direction, Place};
use crate::engine::messages::ConnectionId;
use crate::event::Arena;
use crate::topology::LinkId;
use crate::units::Instant;
use smallvec::SmallVec;
use std::hint::black_box;

/// The event queue shows at most this many events at once.
type Batch<T> = SmallVec<[T; 256]>;

/// Ids are gathered first and followed in loops of their own, because a mispredicted branch
/// between two loads would make the second wait for the first.
pub(super) fn prefetch(
    events: &[(Instant, Event)],
    packets: &Packets,
    links: &Links<'_>,
    connections: &Arena<ConnectionId, Connection>,
) {
    if links.fit_in_cache() {
        return;
    }
    let mut arriving = Batch::new();
    let mut turns = Batch::new();
    for &(_, event) in events {
        match event {
            Event::Arrival(packet) | Event::Feedback(packet) => arriving.push(packet),
            Event::Turn(link) => turns.push(link),
            _ => {}
        }
    }
    for &packet in &arriving {
        black_box(packets[packet].bytes);
    }
    prefetch_links(&turns, links);

    let mut leaving = Batch::new();
    for &link in &turns {
        leaving.extend(links[link].port.front());
    }
    for &packet in &leaving {
        black_box(packets[packet].bytes);
    }

    let mut on_paths = Batch::new();
    let mut ends = Batch::new();
    for &packet in &arriving {
        let packet = &packets[packet];
        let connection = &connections[packet.connection];
        let direction = match packet.leg {
            Leg::Data(_) => Direction::ToReceiver,
            Leg::Feedback(_) if packet.bytes > 0 => Direction::ToSender,
            _ => {
                ends.push(connection);
                continue;
            }
        };
        let place = Place {
            hop: packet.hop.saturating_add(1),
            ..Place::start(direction, packet.path)
        };
        let path = connection.route.links(packet.path);
        on_paths.extend(path.map(|path| (connection, path, place)));
    }
    for (_, path, _) in &on_paths {
        black_box(path.first().copied());
    }

    let mut next_links = Batch::new();
    for &(connection, path, place) in &on_paths {
        match place.on(path) {
            Some(link) => next_links.push(link),
            None => ends.push(connection),
        }
    }
    prefetch_links(&next_links, links);
    for connection in ends {
        connection.prefetch();
    }
}

fn prefetch_links(ids: &[LinkId], links: &Links<'_>) {
    for &id in ids {
        let link = &links[id];
        black_box(link.conditions.valid_until);
        black_box(link.port.bytes_at(Priority::LOWEST));
        black_box(link.port.sent_bytes());
    }
    for &id in ids {
        if let Some(buffer) = &links[id].buffer {
            buffer.prefetch();
        }
    }
}
