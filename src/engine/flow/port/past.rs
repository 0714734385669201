//! What a port with a queue remembers of earlier steps.

use super::Load;
use crate::engine::flow::step::{Step, later};
use std::collections::VecDeque;

/// The waits of this many steps are kept. They matter only where one queue feeds another.
const KEPT_WAITS: usize = 96;

/// A point of a piecewise linear curve.
#[derive(Debug, Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

/// The curve's value at `x`. It is level before its first point and after its last.
fn value_at(points: &VecDeque<Point>, x: f64, turn: impl Fn(Point) -> Point) -> Option<f64> {
    let after = points.partition_point(|&point| turn(point).x < x);
    let right = turn(*points.get(after).or(points.back())?);
    let left = turn(points[after.saturating_sub(1)]);
    if right.x <= left.x {
        return Some(right.y);
    }
    Some(left.y + (right.y - left.y) * (x - left.x) / (right.x - left.x))
}

#[derive(Default)]
pub(super) struct Past {
    /// The bytes that had arrived by each time, from the oldest that is still queued.
    arrivals: VecDeque<Point>,
    waits: Option<Box<Waits>>,
}

#[derive(Default)]
struct Waits {
    /// The wait of the data that left at each time.
    points: VecDeque<Point>,
    steps_without_wait: usize,
}

impl Past {
    pub(super) fn clear(&mut self) {
        self.arrivals.clear();
        self.forget_waits();
    }

    #[inline]
    pub(super) fn forget_waits(&mut self) {
        self.waits = None;
    }

    fn arrived(&self) -> f64 {
        self.arrivals.back().map_or(0.0, |point| point.y)
    }

    /// When the byte arrived that has so many behind it.
    pub(super) fn arrival_s(&self, behind: f64) -> Option<f64> {
        let swap = |point: Point| Point {
            x: point.y,
            y: point.x,
        };
        value_at(&self.arrivals, self.arrived() - behind, swap)
    }

    /// The bytes that arrived between a time and the start of the present step.
    pub(super) fn bytes_since(&self, time_s: f64) -> f64 {
        self.arrived() - value_at(&self.arrivals, time_s, |point| point).unwrap_or(0.0)
    }

    #[inline]
    pub(super) fn has_waits(&self) -> bool {
        self.waits.is_some()
    }

    pub(super) fn wait_s(&self, time_s: f64) -> f64 {
        let waits = self.waits.as_ref();
        waits
            .and_then(|waits| value_at(&waits.points, time_s, |point| point))
            .unwrap_or(0.0)
    }

    /// Adds a step's arrivals, after which `backlog` bytes are left.
    #[inline]
    pub(super) fn note_arrivals(&mut self, step: Step, load: &Load, backlog: f64) {
        if backlog <= 0.0 {
            return self.arrivals.clear();
        }
        let before = self.arrived();
        if self.arrivals.is_empty() {
            self.arrivals.push_back(Point {
                x: step.start_s,
                y: before,
            });
        }
        for time_s in load.bends_s(step).chain([step.end_s]) {
            let bytes = if time_s < step.end_s {
                load.bytes_by(step, time_s)
            } else {
                load.bytes
            };
            let y = later(before + bytes, self.arrived());
            self.arrivals.push_back(Point { x: time_s, y });
        }
        let departed = self.arrived() - backlog;
        while self.arrivals.get(1).is_some_and(|next| next.y < departed) {
            self.arrivals.pop_front();
        }
    }

    /// Adds the waits at a step's start and end.
    #[inline]
    pub(super) fn note_waits(&mut self, step: Step, start_wait_s: f64, wait_s: f64) {
        if wait_s == 0.0 && self.waits.is_none() {
            return;
        }
        let waits = self.waits.get_or_insert_default();
        waits.steps_without_wait = if wait_s > 0.0 {
            0
        } else {
            waits.steps_without_wait + 1
        };
        if waits.steps_without_wait == KEPT_WAITS {
            return self.forget_waits();
        }
        if waits.points.is_empty() {
            waits.points.push_back(Point {
                x: step.start_s,
                y: start_wait_s,
            });
        } else if waits.points.len() == KEPT_WAITS {
            waits.points.pop_front();
        }
        waits.points.push_back(Point {
            x: step.end_s,
            y: wait_s,
        });
    }
}
