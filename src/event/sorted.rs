//! Short lists that are kept in time order, and whose entries mostly come in that order.

use crate::units::Instant;
use std::collections::VecDeque;

/// Inserts an entry behind all those that are no later.
#[inline]
pub(crate) fn insert_in_time_order<T>(list: &mut VecDeque<(Instant, T)>, at: Instant, entry: T) {
    if list.back().is_none_or(|(last, _)| *last <= at) {
        list.push_back((at, entry));
    } else {
        list.insert(list.partition_point(|(time, _)| *time <= at), (at, entry));
    }
}
