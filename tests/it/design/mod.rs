//! Real parts, placement, and the search for a fabric.

mod parts;
mod placement;
mod search;
