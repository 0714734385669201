//! Ranges of a collective's buffer, and how they are divided.

use std::ops::Range;

/// A range of bytes in the collective's buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) len: u64,
}

impl Span {
    pub(crate) fn whole(len: u64) -> Self {
        Self { start: 0, len }
    }

    /// Several neighbours among `parts` pieces, as one.
    pub(super) fn parts(self, range: Range<u32>, parts: u32) -> Self {
        let first = self.part(range.start, parts);
        let last = self.part(range.end - 1, parts);
        Self {
            start: first.start,
            len: last.start + last.len - first.start,
        }
    }

    /// One of `parts` pieces, which differ by at most a byte.
    #[inline]
    pub(crate) fn part(self, index: u32, parts: u32) -> Self {
        if parts == 1 {
            return self;
        }
        let index = u64::from(index);
        let even = self.len / u64::from(parts);
        let extra = self.len % u64::from(parts);
        Self {
            start: self.start + index * even + index.min(extra),
            len: even + u64::from(index < extra),
        }
    }

    /// What one of so many copies takes of this span, in a buffer of `size` bytes.
    ///
    /// The buffer's bytes are dealt to the copies in turn, and each copy's bytes are then numbered
    /// together. So a copy's part of a span lies within its part of any span around that one.
    #[inline]
    pub(super) fn of_copy(self, copy: u32, copies: u32, size: u64) -> Self {
        if copies == 1 {
            return self;
        }
        let dealt_before = |byte: u64| (byte + u64::from(copies - 1 - copy)) / u64::from(copies);
        let first = dealt_before(self.start);
        Self {
            start: Self::whole(size).part(copy, copies).start + first,
            len: dealt_before(self.start + self.len) - first,
        }
    }
}

/// How a stream takes its data from a span: of each slice, the same part.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cut {
    pub(crate) span: Span,
    pub(crate) part: u32,
    pub(crate) parts: u32,
}

impl Cut {
    pub(super) fn all(span: Span) -> Self {
        Self {
            span,
            part: 0,
            parts: 1,
        }
    }
}
