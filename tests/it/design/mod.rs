//! Real parts, placement, sites, jobs in sequence, and the search for a fabric.

mod parts;
mod placement;
mod purchase;
mod search;
mod sequence;
mod sites;
