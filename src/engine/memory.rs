//! The limit on a run's memory.

use crate::error::{Error, Result};

const GIB: f64 = (1u64 << 30) as f64;
const MOST_GIB: f64 = 16.0;

/// Refuses work that would need more than the limit. `fix` says what the user can do about it.
pub(crate) fn check_memory(bytes: f64, fix: &str) -> Result<()> {
    let needed = bytes / GIB;
    if needed <= MOST_GIB {
        return Ok(());
    }
    Err(Error::input(format!(
        "this needs about {needed:.0} GiB of memory, past the limit of {MOST_GIB} GiB; {fix}; \
         or use `estimate`"
    )))
}
