//! Many runs, and what they add up to.

pub(crate) mod accept;
pub(crate) mod bench;
pub(crate) mod calibrate;
pub(crate) mod compare;
pub(crate) mod explain;
pub(crate) mod formulas;
pub(crate) mod plan;
pub(crate) mod reliability;
pub(crate) mod repeats;
pub(crate) mod statistics;
pub(crate) mod suspects;
pub(crate) mod sweep;

/// Told, from any thread, the share of the work that is done.
pub(crate) type Progress<'a> = &'a (dyn Fn(f64) + Sync);

/// Turns the progress of equal parts, which may run at once, into that of the whole.
pub(crate) struct Parts<'a> {
    whole: Progress<'a>,
    shares: std::sync::Mutex<(Vec<f64>, f64)>,
}

impl<'a> Parts<'a> {
    pub(crate) fn new(whole: Progress<'a>, count: usize) -> Self {
        Self {
            whole,
            shares: (vec![0.0; count], 0.0).into(),
        }
    }

    pub(crate) fn report(&self, part: usize, share: f64) {
        if let Ok(mut guard) = self.shares.lock() {
            let (shares, total) = &mut *guard;
            *total += share - std::mem::replace(&mut shares[part], share);
            (self.whole)(*total / shares.len() as f64);
        }
    }
}
