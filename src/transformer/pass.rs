//! One pass over some layers: stretches of compute, and the collectives beside them.

use super::Exchange;
use super::work::Work;
use crate::scenario::Parallelism;

/// A stretch of compute, and the collectives that run beside it, if any. The next piece waits for
/// all of them.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Piece {
    pub(super) work: Work,
    pub(super) exchange: Option<Exchange>,
    /// A second collective, which passes on within each node what the first brings there.
    pub(super) relay: Option<Exchange>,
}

impl Piece {
    /// The bytes of an exchange of routed tokens. Any other piece has none.
    fn routed_bytes(&self) -> f64 {
        match self.exchange {
            Some(exchange) if exchange.team.kind() == Parallelism::Ep => exchange.size as f64,
            _ => 0.0,
        }
    }
}

/// The two passes over one part of a model.
#[derive(Debug, Default)]
pub(super) struct Passes {
    pub(super) forward: Pass,
    pub(super) backward: Pass,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Pass {
    pub(super) pieces: Vec<Piece>,
}

impl Pass {
    pub(super) fn compute(&mut self, work: Work) {
        self.push(Piece {
            work,
            ..Piece::default()
        });
    }

    /// Adds a collective that nothing runs beside.
    pub(super) fn call(&mut self, exchange: Exchange) {
        self.call_beside(exchange, Work::default());
    }

    pub(super) fn call_beside(&mut self, exchange: Exchange, work: Work) {
        self.push(Piece {
            work,
            exchange: Some(exchange),
            relay: None,
        });
    }

    /// Drops an empty piece, and merges neighbouring stretches of compute.
    pub(super) fn push(&mut self, piece: Piece) {
        if piece.exchange.is_none() {
            if piece.work.seconds() == 0.0 {
                return;
            }
            if let Some(last) = self.pieces.last_mut()
                && last.exchange.is_none()
            {
                last.work = last.work + piece.work;
                return;
            }
        }
        self.pieces.push(piece);
    }

    pub(super) fn append(&mut self, other: &Self) {
        for &piece in &other.pieces {
            self.push(piece);
        }
    }

    /// The same collectives, with each stretch of compute changed.
    pub(super) fn map(&self, change: impl Fn(Work) -> Work) -> Self {
        let mut pass = Self::default();
        for &piece in &self.pieces {
            let work = change(piece.work);
            pass.push(Piece { work, ..piece });
        }
        pass
    }

    /// All the compute, without any wait for collectives.
    pub(super) fn work(&self) -> Work {
        self.pieces.iter().map(|piece| piece.work).sum()
    }

    pub(super) fn seconds(&self) -> f64 {
        self.work().seconds()
    }

    /// The pass as it runs beside another micro-batch's, whose compute hides the exchanges of
    /// routed tokens. Its own free compute stands in for the other's.
    pub(super) fn paired(self) -> Self {
        let bytes: f64 = self.pieces.iter().map(Piece::routed_bytes).sum();
        if bytes == 0.0 {
            return self;
        }
        let (mut pieces, free): (Vec<Piece>, _) = self
            .pieces
            .into_iter()
            .partition(|piece| piece.exchange.is_some());
        let free = Self { pieces: free }.work();
        for piece in &mut pieces {
            piece.work = piece.work + free * (piece.routed_bytes() / bytes);
        }
        Self { pieces }
    }

    /// Cuts the pass into `count` parts of equal compute time, as far as the collectives allow.
    pub(super) fn split(&self, count: u32) -> Vec<Self> {
        let share_s = self.seconds() / f64::from(count);
        let mut parts = vec![Self::default(); count as usize];
        let mut current = 0;
        let mut done_s = 0.0;
        for mut piece in self.pieces.iter().copied() {
            while current + 1 < parts.len() {
                let part_end_s = share_s * (current + 1) as f64;
                let piece_s = piece.work.seconds();
                if done_s + piece_s <= part_end_s {
                    break;
                }
                // A piece with a collective cannot be cut, so it moves whole to a later part.
                if piece.exchange.is_none() && part_end_s > done_s {
                    let share = (part_end_s - done_s) / piece_s;
                    parts[current].compute(piece.work * share);
                    piece.work = piece.work * (1.0 - share);
                    done_s = part_end_s;
                }
                current += 1;
            }
            done_s += piece.work.seconds();
            parts[current].pieces.push(piece);
        }
        parts
    }
}
