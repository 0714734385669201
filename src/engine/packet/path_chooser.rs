//! How a sender shares its packets out over the paths that it has.

use crate::event::Key;

/// Picks a path for each packet of one connection.
pub(super) trait PathChooser {
    /// One of `0..paths`. The number of paths may change when links go down.
    fn next_path(&mut self, paths: usize) -> usize;
}

/// Deals packets evenly over queue pairs and planes.
pub(super) struct RoundRobin {
    turn: usize,
}

impl RoundRobin {
    /// Starts anywhere, so that connections of one packet do not all take the first plane.
    pub(super) fn new(key: Key, paths: usize) -> Self {
        Self {
            turn: key.below(paths),
        }
    }
}

impl PathChooser for RoundRobin {
    fn next_path(&mut self, paths: usize) -> usize {
        if self.turn >= paths {
            self.turn = 0;
        }
        self.turn += 1;
        self.turn - 1
    }
}
