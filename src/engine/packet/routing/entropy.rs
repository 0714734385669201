//! How a sender picks the entropy of each packet, which switches hash to a path.
//!
//! The rules are those of ultraethernet/uet-htsim@40ccb05.

use crate::event::{Key, Random};
use crate::scenario::{PathChoice, Transport};
use crate::units::{Duration, Instant};
use rand::RngExt;
use rand::seq::SliceRandom;
use std::collections::VecDeque;

/// What became of a packet on its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Clear,
    Marked,
    Trimmed,
    TimedOut,
}

/// Takes the planes in turn, and picks an entropy in each. A value stands for both.
pub(crate) struct Entropies {
    planes: Vec<Plane>,
    /// The planes that reach the receiver. The first so many of `planes` stand for those.
    live_planes: usize,
    turn: usize,
}

struct Plane {
    random: Random,
    rule: Rule,
}

enum Rule {
    Oblivious(Rounds),
    Reps(Reps),
    Bitmap(Bitmap),
}

impl Entropies {
    pub(super) fn new(transport: &Transport, planes: u32, key: Key) -> Self {
        let count = transport.entropies as u16;
        let plane = |number: u32| Plane {
            random: key.with(number).random(),
            rule: match transport.path_choice {
                PathChoice::Oblivious => Rule::Oblivious(Rounds::new(count)),
                PathChoice::Reps => Rule::Reps(Reps::new(count)),
                PathChoice::Bitmap => Rule::Bitmap(Bitmap::new(count)),
            },
        };
        Self {
            planes: (0..planes).map(plane).collect(),
            live_planes: planes as usize,
            turn: key.below(planes as usize),
        }
    }

    /// From now on, takes only so many planes in turn.
    pub(crate) fn keep_to_planes(&mut self, count: usize) {
        self.live_planes = count.clamp(1, self.planes.len());
    }

    #[inline(never)]
    pub(super) fn next(&mut self) -> u16 {
        let planes = self.planes.len();
        self.turn = (self.turn + 1) % self.live_planes;
        let Plane { random, rule } = &mut self.planes[self.turn];
        let entropy = match rule {
            Rule::Oblivious(rounds) => rounds.next(random),
            Rule::Reps(reps) => reps.next(random),
            Rule::Bitmap(bitmap) => bitmap.next(random),
        };
        entropy * planes as u16 + self.turn as u16
    }

    #[inline]
    pub(super) fn hear(&mut self, now: Instant, value: u16, fate: Fate) {
        let planes = self.planes.len() as u16;
        let entropy = value / planes;
        match &mut self.planes[usize::from(value % planes)].rule {
            Rule::Oblivious(_) => {}
            Rule::Reps(reps) => reps.hear(now, entropy, fate),
            Rule::Bitmap(bitmap) => bitmap.hear(entropy, fate),
        }
    }
}

/// Each round has every entropy once, in a new order.
struct Rounds {
    order: Vec<u16>,
    left: usize,
}

impl Rounds {
    fn new(count: u16) -> Self {
        Self {
            order: (0..count).collect(),
            left: 0,
        }
    }

    fn next(&mut self, random: &mut Random) -> u16 {
        if self.left == 0 {
            self.order.shuffle(random);
            self.left = self.order.len();
        }
        self.left -= 1;
        self.order[self.left]
    }
}

/// Skips an entropy for as many rounds as it has penalties.
struct Bitmap {
    rounds: Rounds,
    penalties: Vec<u8>,
}

impl Bitmap {
    const MOST_PENALTIES: u8 = 15;

    fn new(count: u16) -> Self {
        Self {
            rounds: Rounds::new(count),
            penalties: vec![0; count.into()],
        }
    }

    fn next(&mut self, random: &mut Random) -> u16 {
        let mut entropy = self.rounds.next(random);
        for skipped in 0..self.penalties.len() {
            let penalty = &mut self.penalties[usize::from(entropy)];
            if *penalty == 0 {
                break;
            }
            *penalty -= u8::from(skipped == 0);
            entropy = self.rounds.next(random);
        }
        entropy
    }

    fn hear(&mut self, entropy: u16, fate: Fate) {
        let more = match fate {
            Fate::Clear => 0,
            Fate::Marked => 1,
            Fate::Trimmed => 4,
            Fate::TimedOut => Self::MOST_PENALTIES,
        };
        let penalty = &mut self.penalties[usize::from(entropy)];
        *penalty = (*penalty + more).min(Self::MOST_PENALTIES);
    }
}

/// Recycled entropy packet spraying: an entropy that came back clear is used once more.
struct Reps {
    count: u16,
    /// The latest entropies that came back clear, oldest first. The last `unused` have not gone out.
    recent: VecDeque<u16>,
    unused: usize,
    /// After a timeout some link may be dead, so it keeps to the recent ones until then.
    frozen_until: Option<Instant>,
    frozen_turn: usize,
    /// The packets that must still take a random entropy after that.
    exploring: u32,
}

impl Reps {
    const KEPT: usize = 8;
    const FREEZE: Duration = Duration::from_micros(10_000);
    const EXPLORING_PACKETS: u32 = 16;

    fn new(count: u16) -> Self {
        Self {
            count,
            recent: VecDeque::new(),
            unused: 0,
            frozen_until: None,
            frozen_turn: 0,
            exploring: 0,
        }
    }

    fn next(&mut self, random: &mut Random) -> u16 {
        if self.exploring > 0 {
            self.exploring -= 1;
        } else if self.frozen_until.is_some() && !self.recent.is_empty() {
            self.frozen_turn = (self.frozen_turn + 1) % self.recent.len();
            return self.recent[self.frozen_turn];
        } else if self.unused > 0 {
            self.unused -= 1;
            return self.recent[self.recent.len() - 1 - self.unused];
        }
        random.random_range(0..self.count)
    }

    fn hear(&mut self, now: Instant, entropy: u16, fate: Fate) {
        if self.frozen_until.take_if(|until| now > *until).is_some() {
            self.recent.clear();
            self.unused = 0;
            self.exploring = Self::EXPLORING_PACKETS;
        }
        match fate {
            Fate::Clear => {
                if self.recent.len() == Self::KEPT {
                    self.recent.pop_front();
                }
                self.recent.push_back(entropy);
                self.unused = (self.unused + 1).min(Self::KEPT);
            }
            Fate::TimedOut if self.exploring == 0 => {
                self.frozen_until.get_or_insert(now + Self::FREEZE);
            }
            Fate::Marked | Fate::Trimmed | Fate::TimedOut => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entropies(path_choice: PathChoice, entropies: u32, planes: u32) -> Entropies {
        let transport = Transport {
            path_choice,
            entropies,
            ..Transport::default()
        };
        Entropies::new(&transport, planes, Key(1))
    }

    #[test]
    fn a_round_has_every_entropy_of_every_plane_once() {
        let mut entropies = entropies(PathChoice::Oblivious, 3, 2);
        let mut round = [(); 6].map(|()| entropies.next());
        round.sort_unstable();
        assert_eq!(round, [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn reps_reuses_what_was_clear_and_keeps_to_it_after_a_timeout() {
        let mut entropies = entropies(PathChoice::Reps, 1000, 1);
        for (value, fate) in [(5, Fate::Clear), (6, Fate::Marked), (7, Fate::Clear)] {
            entropies.hear(Instant::START, value, fate);
        }
        assert_eq!([entropies.next(), entropies.next()], [5, 7]);
        assert!(![5, 7].contains(&entropies.next()));
        entropies.hear(Instant::START, 9, Fate::TimedOut);
        assert!((0..10).all(|_| [5, 7].contains(&entropies.next())));
    }

    #[test]
    fn the_bitmap_skips_a_trimmed_entropy_for_four_rounds() {
        let mut entropies = entropies(PathChoice::Bitmap, 8, 1);
        entropies.hear(Instant::START, 3, Fate::Trimmed);
        assert!((0..4 * 7).all(|_| entropies.next() != 3));
        assert!((0..2 * 8).any(|_| entropies.next() == 3));
    }
}
