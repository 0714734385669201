//! One pass over some layers: stretches of compute, and the collectives beside them.

use super::Exchange;

/// A stretch of compute, and the collective that runs beside it, if any. The next piece waits for both.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub(super) seconds: f64,
    /// Whether it follows the GPU's share of the routed tokens.
    pub(super) in_experts: bool,
    pub(super) exchange: Option<Exchange>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Pass(pub(super) Vec<Piece>);

impl Pass {
    /// A forward and a backward pass.
    pub(super) fn both() -> [Self; 2] {
        Default::default()
    }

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

    pub(super) fn call(&mut self, exchange: Exchange, beside: f64) {
        self.push(Piece {
            seconds: beside,
            in_experts: false,
            exchange: Some(exchange),
        });
    }

    pub(super) fn push(&mut self, piece: Piece) {
        match self.0.last_mut() {
            _ if piece.seconds == 0.0 && piece.exchange.is_none() => {}
            Some(last)
                if last.exchange.or(piece.exchange).is_none()
                    && last.in_experts == piece.in_experts =>
            {
                last.seconds += piece.seconds;
            }
            _ => self.0.push(piece),
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        other.0.iter().for_each(|&piece| self.push(piece));
    }

    pub(super) fn seconds(&self) -> f64 {
        self.0.iter().map(|piece| piece.seconds).sum()
    }

    /// Into `count` parts of equal compute time, as far as the collectives allow.
    pub(super) fn split(&self, count: u32) -> Vec<Self> {
        let (share, mut parts, mut done) = (
            self.seconds() / f64::from(count),
            vec![Self::default()],
            0.0,
        );
        for mut piece in self.0.iter().copied() {
            while parts.len() < count as usize && done + piece.seconds > share * parts.len() as f64
            {
                let (seconds, last) = (
                    (share * parts.len() as f64 - done).max(0.0),
                    parts.len() - 1,
                );
                if piece.exchange.is_none() {
                    parts[last].0.push(Piece { seconds, ..piece });
                    (piece.seconds, done) = (piece.seconds - seconds, done + seconds);
                }
                parts.push(Self::default());
            }
            done += piece.seconds;
            let last = parts.len() - 1;
            parts[last].0.push(piece);
        }
        parts.resize(count as usize, Self::default());
        parts
    }
}
