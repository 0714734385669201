//! The user's choice of a sweep's x axis and baseline, checked against its grid.

use crate::error::{Error, Result, short_key};
use crate::load::grid::Grid;
use crate::scenario::Scenario;
use toml::{Table, Value};

/// The value of `figure.x` that counts the axis in GPUs.
const GPUS: &str = "gpus";

#[derive(Debug, Clone, Default)]
pub(crate) struct View {
    /// The dimension on the x axis, if the user has chosen one.
    pub(super) across: Option<usize>,
    /// Whether that axis shows each point's GPUs in place of the dimension's values.
    pub(super) counts_gpus: bool,
    /// The dimensions in which a point's baseline has a fixed level, each with that level.
    baseline: Vec<(usize, usize)>,
}

impl View {
    /// `first` is the scenario of any point.
    pub(crate) fn of(grid: &Grid, first: &Scenario) -> Result<Self> {
        let mut view = Self::default();
        let Some(figure) = &first.figure else {
            return Ok(view);
        };
        if let Some(key) = &figure.x {
            view.counts_gpus = key.eq_ignore_ascii_case(GPUS);
            view.across = Some(match view.counts_gpus {
                true => dimension_of_gpus(grid)?,
                false => dimension_named(grid, key, "figure.x")?,
            });
        }
        view.add_baseline(grid, "", &figure.baseline)?;
        Ok(view)
    }

    /// A dotted key without quotes arrives as nested tables, of which `prefix` names the outer ones.
    fn add_baseline(&mut self, grid: &Grid, prefix: &str, values: &Table) -> Result<()> {
        for (name, value) in values {
            let key = format!("{prefix}{name}");
            let found = dimension_named(grid, &key, "figure.baseline");
            if let (Err(_), Value::Table(inner)) = (&found, value) {
                self.add_baseline(grid, &format!("{key}."), inner)?;
                continue;
            }
            let index = found?;
            let dimension = &grid.dimensions[index];
            let Some(level) = dimension.find(value) else {
                let texts = dimension.levels.iter().map(|level| level.text.as_str());
                let texts = texts.collect::<Vec<_>>().join(", ");
                let message = format!("no point has {key} = {value}; use one of {texts}");
                return Err(Error::setting("figure.baseline", message));
            };
            self.baseline.push((index, level));
        }
        Ok(())
    }

    pub(super) fn has_baseline(&self) -> bool {
        !self.baseline.is_empty()
    }

    /// The point that `point` is set against.
    pub(super) fn baseline_of(&self, grid: &Grid, point: usize) -> usize {
        let mut position = grid.position(point);
        for &(dimension, level) in &self.baseline {
            position[dimension] = level;
        }
        grid.point_at(&position)
    }

    /// Such as `fabric.oversubscription = 1`.
    pub(super) fn baseline_label(&self, grid: &Grid) -> String {
        let label = |&(dimension, level): &(usize, usize)| grid.dimensions[dimension].label(level);
        Vec::from_iter(self.baseline.iter().map(label)).join(", ")
    }
}

/// `asking_key` is the key that names the dimension.
fn dimension_named(grid: &Grid, name: &str, asking_key: &str) -> Result<usize> {
    let names = || {
        grid.dimensions
            .iter()
            .map(|dimension| dimension.name.as_str())
    };
    let found = names().position(|swept| short_key(swept) == short_key(name));
    found.ok_or_else(|| {
        let swept = names().collect::<Vec<_>>().join(", ");
        Error::setting(
            asking_key,
            format!("`{name}` is not swept; use one of {swept}"),
        )
    })
}

/// The dimension with the most levels, of those that change the number of the cluster's GPUs.
fn dimension_of_gpus(grid: &Grid) -> Result<usize> {
    let changes_gpus = |&index: &usize| {
        let mut position = vec![0; grid.dimensions.len()];
        let mut counts = (0..grid.dimensions[index].levels.len()).filter_map(|level| {
            position[index] = level;
            grid.draft(grid.point_at(&position)).ok()?.gpus()
        });
        let first = counts.next();
        counts.any(|count| Some(count) != first)
    };
    (0..grid.dimensions.len())
        .filter(changes_gpus)
        .max_by_key(|&index| grid.dimensions[index].levels.len())
        .ok_or_else(|| {
            let message =
                "all points have the same number of GPUs; sweep fabric.nodes, or name a swept key";
            Error::setting("figure.x", message)
        })
}
