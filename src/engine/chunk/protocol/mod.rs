//! What happens to a message between two GPUs, a stage to a file.
//!
//! 1. `opening` lays a connection's routes, and queues the message on it.
//! 2. `sending` waits for the pace, the window and a turn at the port, and cuts a chunk.
//! 3. `forwarding` takes the chunk from port to port.
//! 4. `receiving` acknowledges it, stores it in the GPU, and delivers complete messages in order.
//!
//! `fetching` reads from the GPU where that is the bottleneck, `contention` tracks which ports could
//! have a queue, and `faults` the links that change.
//!
//! # A lost packet
//!
//! A connection that can lose packets keeps a `Flight` for each train. A link's losses are drawn
//! as the train leaves, and the train is ended at the first (`sending::start_flight`). The packet
//! travels as far as the lossy link, where it is taken off (`forwarding::lose_packet_if_due`). A
//! dead link takes a whole train on the spot (`forwarding::lose_train`). A
//! whole message has no events on its way, so `shortcuts::whole_messages` takes the packet off.
//!
//! What is left of the flight, even if nothing is, reaches the `Receiver` in the order sent. The
//! next packet to arrive shows the gap, and a NAK goes back. On that the `Sender` resends the gap
//! under selective repeat, or everything from it on under go-back-N (`recovery::take_naks`).
//!
//! If no later packet shows the gap, or the first packet that go-back-N resends is lost too, the
//! `RetransmissionTimer` runs out, and the sender resends (`recovery::check_timer`). Each timeout
//! in a row may double the next, and after too many the job fails (`fabric::Backoff`).

mod contention;
mod faults;
mod fetching;
mod forwarding;
mod opening;
mod receiving;
mod recovery;
mod sending;
