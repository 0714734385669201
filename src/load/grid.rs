//! The points of a sweep: `[[variant]]` crossed with the lists of `[sweep]`.

use super::Draft;
use super::document::Origin;
use super::draft::Change;
use super::quantity::{Level, Levels};
use crate::error::{Error, Result, short_key};
use toml::{Table, Value};

const MOST_POINTS: usize = 100_000;

/// One thing that varies: the variant, or a key.
#[derive(Debug)]
pub(crate) struct Dimension {
    /// `variant`, or the key as written.
    pub(crate) name: String,
    pub(crate) levels: Vec<Level>,
    /// By level.
    changes: Vec<Vec<Change>>,
}

/// Points are numbered in the order written: the first dimension changes slowest.
#[derive(Debug)]
pub(crate) struct Grid {
    pub(crate) base: Draft,
    pub(crate) dimensions: Vec<Dimension>,
    pub(crate) warnings: Vec<String>,
}

const VARIANT: &str = "variant";

impl Grid {
    pub(crate) fn of(draft: &Draft) -> Result<Self> {
        let (base, [sweep, variants]) = draft.split_study();
        let mut grid = Self {
            base,
            dimensions: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(variants) = variants {
            grid.add_variants(draft, variants)
                .map_err(|error| draft.locate(error))?;
        }
        let mut lists = Vec::new();
        if let Some(sweep) = sweep {
            find_lists("sweep".to_owned(), sweep, &mut lists)
                .map_err(|error| draft.locate(error))?;
        }
        let points = lists
            .iter()
            .map(|(_, values)| values.len() as f64)
            .product::<f64>()
            * grid.len() as f64;
        if points > MOST_POINTS as f64 {
            let message = format!(
                "{points:.0} points are past the limit of {MOST_POINTS}; shorten the lists"
            );
            return Err(draft.locate(Error::setting("sweep", message)));
        }
        for (path, values) in lists {
            grid.add_key(&path["sweep.".len()..], values, origin(draft, &path));
        }
        if grid.dimensions.is_empty() {
            let message = "has nothing to sweep; add a [sweep] table with lists such as \"fabric.nodes\" = [4, 8], \
                           or pass --set 'sweep.fabric.nodes=[4, 8]'";
            return Err(Error::input(message).at(draft.name()));
        }
        Ok(grid)
    }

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
            (point, *level) = (
                point / dimension.levels.len(),
                point % dimension.levels.len(),
            );
        }
        position
    }

    pub(crate) fn levels(&self, point: usize) -> impl Iterator<Item = &Level> {
        self.dimensions
            .iter()
            .zip(self.position(point))
            .map(|(dimension, level)| &dimension.levels[level])
    }

    /// Such as `rail, fabric.nodes = 8`.
    pub(crate) fn label(&self, point: usize) -> String {
        self.label_in(point, &(0..self.dimensions.len()).collect::<Vec<_>>())
    }

    /// The same, with only some of the dimensions.
    pub(crate) fn label_in(&self, point: usize, dimensions: &[usize]) -> String {
        let position = self.position(point);
        dimensions
            .iter()
            .map(|&index| self.dimensions[index].label(position[index]))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Later ones win: the point's includes, the file, the variant, the command line, the swept keys.
    pub(crate) fn draft(&self, point: usize) -> Result<Draft> {
        let (mut draft, position) = (self.base.clone(), self.position(point));
        let changes = |of_variant: bool| {
            let chosen = self.dimensions.iter().zip(&position);
            let chosen =
                chosen.filter(move |(dimension, _)| (dimension.name == VARIANT) == of_variant);
            chosen.flat_map(|(dimension, &level)| &dimension.changes[level])
        };
        let all = changes(true)
            .chain(self.base.changes())
            .chain(changes(false));
        let (includes, keys): (Vec<&Change>, Vec<&Change>) =
            all.partition(|change| change.key == "include");
        includes
            .iter()
            .try_for_each(|change| draft.include_beneath(change.value.clone(), &change.origin))?;
        keys.iter().try_for_each(|change| {
            draft.set_value(&change.key, change.value.clone(), &change.origin)
        })?;
        Ok(draft)
    }

    fn set_on_command_line(&self, key: &str) -> Option<&Change> {
        self.base
            .changes()
            .iter()
            .rfind(|change| short_key(&change.key) == short_key(key))
    }

    fn add_key(&mut self, key: &str, values: Vec<Value>, origin: Origin) {
        let change = |value| Change {
            key: key.to_owned(),
            value,
            origin: origin.clone(),
        };
        let changes: Vec<Change> = match self.set_on_command_line(key) {
            Some(only) => vec![only.clone()],
            None => values.into_iter().map(change).collect(),
        };
        let reader = Levels::of_key(key);
        let levels = changes
            .iter()
            .map(|change| reader.read(&change.value))
            .collect();
        self.dimensions.push(Dimension {
            name: key.to_owned(),
            levels,
            changes: changes.into_iter().map(|c| vec![c]).collect(),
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

/// A dotted key without quotes arrives as nested tables. A key given again, as by `--set`, takes the later list.
fn find_lists(path: String, value: Value, lists: &mut Vec<(String, Vec<Value>)>) -> Result<()> {
    let swept = path.strip_prefix("sweep.");
    match (value, swept) {
        (Value::Table(table), _) => table
            .into_iter()
            .try_for_each(|(key, value)| find_lists(format!("{path}.{key}"), value, lists)),
        (_, Some(key)) if matches!(key.split('.').next(), Some("sweep" | VARIANT)) => Err(
            Error::setting(path, "cannot be swept; name a key of the scenario"),
        ),
        (Value::Array(values), Some(key)) if !values.is_empty() => {
            match lists
                .iter_mut()
                .find(|(other, _)| short_key(&other["sweep.".len()..]) == short_key(key))
            {
                Some(list) => *list = (path, values),
                None => lists.push((path, values)),
            }
            Ok(())
        }
        (_, Some(_)) => Err(Error::setting(
            path,
            "takes a list of one value or more, in square brackets",
        )),
        (_, None) => Err(Error::setting(
            path,
            "is a table of lists, such as \"fabric.nodes\" = [4, 8]",
        )),
    }
}
