//! How far each stream of a transfer had come at the ends of recent steps.

/// Beyond this many steps, every second one is forgotten.
const MOST_ROWS: usize = 256;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) sent: f64,
    /// How long the stream's data that left its last queue then had waited in all.
    pub(super) wait_s: f64,
}

/// A row for each step, with a sample for each stream.
#[derive(Default)]
pub(super) struct History {
    times_s: Vec<f64>,
    samples: Vec<Sample>,
    streams: usize,
}

impl History {
    pub(super) fn new(streams: usize) -> Self {
        Self {
            streams,
            ..Self::default()
        }
    }

    /// The time of the last row, which is infinite before the first.
    pub(super) fn end_s(&self) -> f64 {
        self.times_s.last().copied().unwrap_or(f64::INFINITY)
    }

    pub(super) fn push(&mut self, time_s: f64, row: impl Iterator<Item = Sample>) {
        self.times_s.push(time_s);
        self.samples.extend(row);
    }

    /// A stream's state at a time that is not after the last row. It began to send at `began_s`.
    #[inline]
    pub(super) fn at(&self, stream: usize, began_s: f64, time_s: f64) -> Sample {
        let times_s = &self.times_s[..];
        let right = match *times_s {
            [] => return Sample::default(),
            [.., before_last, _] if before_last < time_s => times_s.len() - 1,
            _ => times_s[..times_s.len() - 1].partition_point(|&row_s| row_s < time_s),
        };
        let after = self.samples[right * self.streams + stream];
        let (left_s, before) = match right.checked_sub(1) {
            Some(left) if times_s[left] >= began_s => {
                (times_s[left], self.samples[left * self.streams + stream])
            }
            _ => (began_s, Sample { sent: 0.0, ..after }),
        };
        if time_s <= left_s {
            return before;
        }
        let share = (time_s - left_s) / (times_s[right] - left_s);
        Sample {
            sent: before.sent + share * (after.sent - before.sent),
            wait_s: before.wait_s + share * (after.wait_s - before.wait_s),
        }
    }

    /// Forgets rows that no look at `time_s` or later needs, once they are the greater part.
    pub(super) fn forget_before(&mut self, time_s: f64) {
        let needless = self.times_s.partition_point(|&row_s| row_s <= time_s);
        let needless = needless.saturating_sub(1);
        if 2 * needless >= self.times_s.len() {
            self.times_s.drain(..needless);
            self.samples.drain(..needless * self.streams);
        }
        if self.times_s.len() > MOST_ROWS {
            self.thin_out();
        }
    }

    /// Keeps every second row, and the last.
    fn thin_out(&mut self) {
        let last = self.times_s.len() - 1;
        let mut kept = 0;
        for row in (0..last).step_by(2).chain([last]) {
            self.times_s[kept] = self.times_s[row];
            let samples = row * self.streams..(row + 1) * self.streams;
            self.samples.copy_within(samples, kept * self.streams);
            kept += 1;
        }
        self.times_s.truncate(kept);
        self.samples.truncate(kept * self.streams);
    }
}
