//! The points of a sweep: `[[variant]]` crossed with the lists of `[sweep]`.

use super::Draft;
use super::document::{Origin, Source};
use super::draft::{Change, is_study_key};
use super::quantity::{Level, LevelReader};
use crate::error::{Error, Result, short_key};
use std::sync::Arc;
use toml::{Table, Value};

const MAX_POINTS: usize = 100_000;
const VARIANT: &str = "variant";

/// One thing that varies: the variant, or a key.
#[derive(Debug)]
pub(crate) struct Dimension {
    /// `variant`, or the key as written.
    pub(crate) name: String,
    pub(crate) levels: Vec<Level>,
    /// What each level changes in the scenario.
    changes: Vec<Vec<Change>>,
}

/// Points are numbered in the order written: the first dimension changes slowest.
#[derive(Debug)]
pub(crate) struct Grid {
    pub(crate) base: Draft,
    pub(crate) dimensions: Vec<Dimension>,
    pub(crate) warnings: Vec<String>,
}

/// A key in `[sweep]`, and its values.
struct SweptKey {
    /// The key's place in the file, such as `sweep.fabric.nodes`.
    path: String,
    values: Vec<Value>,
}

impl SweptKey {
    /// The scenario's key, such as `fabric.nodes`.
    fn key(&self) -> &str {
        &self.path["sweep.".len()..]
    }
}

impl Grid {
    pub(crate) fn of(draft: &Draft) -> Result<Self> {
        let mut base = draft.clone();
        let study = base.take_study();
        let mut grid = Self {
            base,
            dimensions: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(variants) = study.variants {
            grid.add_variants(draft, variants)
                .map_err(|error| draft.locate(error))?;
        }
        let mut swept_keys = Vec::new();
        if let Some(sweep) = study.sweep {
            find_swept_keys("sweep".to_owned(), sweep, &mut swept_keys)
                .map_err(|error| draft.locate(error))?;
        }
        // The count is a float, so that it cannot overflow.
        let combinations: f64 = swept_keys
            .iter()
            .map(|swept| swept.values.len() as f64)
            .product();
        let points = combinations * grid.len() as f64;
        if points > MAX_POINTS as f64 {
            let message =
                format!("{points:.0} points are past the limit of {MAX_POINTS}; shorten the lists");
            return Err(draft.locate(Error::setting("sweep", message)));
        }
        for swept in &swept_keys {
            grid.add_key(swept, &origin(draft, &swept.path));
        }
        if grid.dimensions.is_empty() {
            let message = "has nothing to sweep; add a [sweep] table with lists such as \
                           \"fabric.nodes\" = [4, 8], or pass --set 'sweep.fabric.nodes=[4, 8]'";
            return Err(Error::input(message).at(draft.name()));
        }
        Ok(grid)
    }

    /// Points that are listed one by one, each with its name and the keys that it sets last.
    pub(crate) fn of_points(draft: &Draft, points: Vec<(String, Table)>) -> Self {
        let mut base = draft.clone();
        base.take_study();
        let mut dimension = Dimension {
            name: "point".to_owned(),
            levels: Vec::new(),
            changes: Vec::new(),
        };
        for (name, settings) in points {
            let origin = Origin {
                source: Arc::new(Source::named(name.clone())),
                line: None,
            };
            let change = |(key, value)| Change {
                key,
                value,
                origin: origin.clone(),
            };
            dimension
                .changes
                .push(settings.into_iter().map(change).collect());
            dimension.levels.push(Level::named(name));
        }
        Self {
            base,
            dimensions: vec![dimension],
            warnings: Vec::new(),
        }
    }

    /// The number of points.
    pub(crate) fn len(&self) -> usize {
        self.dimensions
            .iter()
            .map(|dimension| dimension.levels.len())
            .product()
    }

    /// The point's level in each dimension.
    pub(crate) fn position(&self, mut point: usize) -> Vec<usize> {
        let mut position = vec![0; self.dimensions.len()];
        for (level, dimension) in position.iter_mut().zip(&self.dimensions).rev() {
            *level = point % dimension.levels.len();
            point /= dimension.levels.len();
        }
        position
    }

    /// The point with these levels, which is the reverse of `position`.
    pub(crate) fn point_at(&self, position: &[usize]) -> usize {
        let levels = self.dimensions.iter().zip(position);
        levels.fold(0, |point, (dimension, level)| {
            point * dimension.levels.len() + level
        })
    }

    pub(crate) fn levels(&self, point: usize) -> impl Iterator<Item = &Level> {
        self.dimensions
            .iter()
            .zip(self.position(point))
            .map(|(dimension, level)| &dimension.levels[level])
    }

    /// Names a point by its levels, such as `rail, fabric.nodes = 8`.
    pub(crate) fn label(&self, point: usize) -> String {
        let all: Vec<usize> = (0..self.dimensions.len()).collect();
        self.label_in(point, &all)
    }

    /// Names a point by its levels in only some of the dimensions.
    pub(crate) fn label_in(&self, point: usize, dimensions: &[usize]) -> String {
        let position = self.position(point);
        dimensions
            .iter()
            .map(|&index| self.dimensions[index].label(position[index]))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The settings of one point. Later ones win: the point's includes, the file, the variant, the
    /// command line, the swept keys.
    pub(crate) fn draft(&self, point: usize) -> Result<Draft> {
        let mut of_variant = Vec::new();
        let mut of_swept_keys = Vec::new();
        for (dimension, level) in self.dimensions.iter().zip(self.position(point)) {
            if dimension.name == VARIANT {
                of_variant.extend(&dimension.changes[level]);
            } else {
                of_swept_keys.extend(&dimension.changes[level]);
            }
        }
        let changes = of_variant
            .into_iter()
            .chain(self.base.changes())
            .chain(of_swept_keys);
        let (includes, keys): (Vec<&Change>, Vec<&Change>) =
            changes.partition(|change| change.key == "include");
        let mut draft = self.base.clone();
        for change in includes {
            draft.include_beneath(change.value.clone(), &change.origin)?;
        }
        for change in keys {
            draft.set_value(&change.key, change.value.clone(), &change.origin)?;
        }
        Ok(draft)
    }

    fn set_on_command_line(&self, key: &str) -> Option<&Change> {
        self.base
            .changes()
            .iter()
            .rfind(|change| short_key(&change.key) == short_key(key))
    }

    /// A key that the command line sets has that one level.
    fn add_key(&mut self, swept: &SweptKey, origin: &Origin) {
        let key = swept.key();
        let change = |value: &Value| Change {
            key: key.to_owned(),
            value: value.clone(),
            origin: origin.clone(),
        };
        let changes: Vec<Change> = match self.set_on_command_line(key) {
            Some(only) => vec![only.clone()],
            None => swept.values.iter().map(change).collect(),
        };
        let reader = LevelReader::of_key(key);
        let levels = changes
            .iter()
            .map(|change| reader.read(&change.value))
            .collect();
        self.dimensions.push(Dimension {
            name: key.to_owned(),
            levels,
            changes: changes.into_iter().map(|change| vec![change]).collect(),
        });
    }

    fn add_variants(&mut self, draft: &Draft, variants: Value) -> Result<()> {
        let tables: Vec<Table> = variants.try_into().unwrap_or_default();
        if tables.is_empty() {
            return Err(Error::setting(
                VARIANT,
                "write each as a [[variant]] table, with a name and the keys that it changes",
            ));
        }
        let mut dimension = Dimension {
            name: VARIANT.to_owned(),
            levels: Vec::new(),
            changes: Vec::new(),
        };
        let mut names = std::collections::HashSet::new();
        for (index, mut table) in tables.into_iter().enumerate() {
            let path = format!("{VARIANT}.{index}");
            let name = match table.remove("name") {
                Some(Value::String(name)) if names.insert(name.clone()) => name,
                _ => {
                    return Err(Error::setting(
                        path,
                        "needs a name of its own, such as name = \"rail\"",
                    ));
                }
            };
            let mut changes = Vec::new();
            for (key, value) in table {
                let origin = origin(draft, &format!("{path}.{key}"));
                self.warn_if_overridden(&key, &value);
                changes.push(Change { key, value, origin });
            }
            dimension.levels.push(Level::named(name));
            dimension.changes.push(changes);
        }
        self.dimensions.push(dimension);
        Ok(())
    }

    fn warn_if_overridden(&mut self, key: &str, value: &Value) {
        if self.set_on_command_line(key).is_some() {
            self.warnings.push(format!(
                "{key} from the command line overrides what the variants set"
            ));
        }
        for (name, value) in value.as_table().into_iter().flatten() {
            self.warn_if_overridden(&format!("{key}.{name}"), value);
        }
    }
}

impl Dimension {
    /// The level that has this value, however each is spelled.
    pub(crate) fn find(&self, value: &Value) -> Option<usize> {
        let wanted = LevelReader::of_key(&self.name).read(value);
        self.levels.iter().position(|level| {
            level.text == wanted.text
                || (level.quantity.is_some() && level.quantity == wanted.quantity)
        })
    }

    pub(crate) fn label(&self, level: usize) -> String {
        let text = &self.levels[level].text;
        if self.name == VARIANT {
            text.clone()
        } else {
            format!("{} = {text}", self.name)
        }
    }
}

fn origin(draft: &Draft, path: &str) -> Origin {
    draft
        .origin(path)
        .expect("every merged key has an origin")
        .clone()
}

/// Collects the lists in `value`, which stands at `path`. A dotted key without quotes arrives as
/// nested tables. A key that is given again, as by `--set`, takes the later list.
fn find_swept_keys(path: String, value: Value, found: &mut Vec<SweptKey>) -> Result<()> {
    if let Value::Table(table) = value {
        for (key, value) in table {
            find_swept_keys(format!("{path}.{key}"), value, found)?;
        }
        return Ok(());
    }
    let Some(key) = path.strip_prefix("sweep.") else {
        let message = "is a table of lists, such as \"fabric.nodes\" = [4, 8]";
        return Err(Error::setting(path, message));
    };
    if is_study_key(key) {
        let message = "cannot be swept; name a key of the scenario";
        return Err(Error::setting(path, message));
    }
    let values = match value {
        Value::Array(values) if !values.is_empty() => values,
        _ => {
            let message = "takes a list of one value or more, in square brackets";
            return Err(Error::setting(path, message));
        }
    };
    let earlier = found
        .iter_mut()
        .find(|other| short_key(other.key()) == short_key(key));
    let swept = SweptKey { path, values };
    match earlier {
        Some(earlier) => *earlier = swept,
        None => found.push(swept),
    }
    Ok(())
}
