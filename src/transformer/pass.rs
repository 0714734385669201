//! One pass over some layers: stretches of compute, and the collectives beside them.

use super::Exchange;

/// A stretch of compute, and the collective that runs beside it, if any. The next piece waits for
/// both.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub(super) seconds: f64,
    /// Whether the time grows with the GPU's share of the routed tokens.
    pub(super) in_experts: bool,
    pub(super) exchange: Option<Exchange>,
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
    pub(super) fn compute(&mut self, seconds: f64) {
        self.push(Piece {
            seconds,
            in_experts: false,
            exchange: None,
        });
    }

    pub(super) fn compute_experts(&mut self, seconds: f64) {
        self.push(Piece {
            seconds,
            in_experts: true,
            exchange: None,
        });
    }

    /// Adds a collective, with `overlapped_s` of compute beside it.
    pub(super) fn call(&mut self, exchange: Exchange, overlapped_s: f64) {
        self.push(Piece {
            seconds: overlapped_s,
            in_experts: false,
            exchange: Some(exchange),
        });
    }

    /// Drops an empty piece, and merges neighbouring stretches of the same kind of compute.
    fn push(&mut self, piece: Piece) {
        if piece.exchange.is_none() {
            if piece.seconds == 0.0 {
                return;
            }
            if let Some(last) = self.pieces.last_mut()
                && last.exchange.is_none()
                && last.in_experts == piece.in_experts
            {
                last.seconds += piece.seconds;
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

    /// Multiplies every compute time by `factor`.
    pub(super) fn scale(&mut self, factor: f64) {
        for piece in &mut self.pieces {
            piece.seconds *= factor;
        }
    }

    /// The compute time, without any wait for collectives.
    pub(super) fn seconds(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.seconds).sum()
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
                let overruns = done_s + piece.seconds > part_end_s;
                if !overruns {
                    break;
                }
                // A piece with a collective cannot be cut, so it moves whole to a later part.
                if piece.exchange.is_none() {
                    let seconds = (part_end_s - done_s).max(0.0);
                    parts[current].pieces.push(Piece { seconds, ..piece });
                    piece.seconds -= seconds;
                    done_s += seconds;
                }
                current += 1;
            }
            done_s += piece.seconds;
            parts[current].pieces.push(piece);
        }
        parts
    }
}
