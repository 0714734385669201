//! Settings merged from files and flags, each with its origin, before they are typed and checked.

use super::document::{Document, Origin, Source};
use super::{builtin, complaint, text};
use crate::error::{Error, Result, closest, short_key};
use crate::scenario::{OneOrMany, Scenario};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::{Table, Value};

/// Tables that may be one or several. A draft always holds them as arrays.
const LISTS: [&str; 3] = ["impairment", "straggler", "workload"];
/// Tables that describe many scenarios, and so are no part of any one.
const STUDY_TABLES: [&str; 2] = ["sweep", "variant"];
const MAX_INCLUDE_DEPTH: usize = 32;
const MAX_INCLUDES: usize = 1000;
const MAX_KEY_DEPTH: usize = 8;

#[derive(Debug, Clone, Default)]
pub(crate) struct Draft {
    name: String,
    table: Table,
    /// By dotted key, such as `impairment.0.loss`.
    origins: BTreeMap<String, Origin>,
    files_read: usize,
    /// The file that was opened, without what it includes.
    own: Option<Arc<Document>>,
    /// What `set` has changed, in order.
    changes: Vec<Change>,
}

/// A key, its new value, and who said so.
#[derive(Debug, Clone)]
pub(super) struct Change {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) origin: Origin,
}

/// A checked scenario, and what its author should know about it.
#[derive(Debug, Clone)]
pub(crate) struct Resolved {
    pub(crate) scenario: Scenario,
    pub(crate) warnings: Vec<String>,
}

impl Draft {
    /// Opens a file, or else a built-in scenario.
    pub(crate) fn open(name: impl AsRef<Path>) -> Result<Self> {
        let mut draft = Self {
            name: name.as_ref().display().to_string(),
            ..Self::default()
        };
        draft.include(name.as_ref(), Some(Path::new("")), &mut Vec::new())?;
        Ok(draft)
    }

    /// Reads scenario text, whose relative paths start from the working folder. `name` is for messages.
    pub(crate) fn from_text(name: &str, text: &str) -> Result<Self> {
        let mut draft = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        let source = Source {
            name: name.to_owned(),
            folder: PathBuf::new(),
            is_builtin: false,
        };
        draft.apply(Document::parse(text, source)?, &mut Vec::new())?;
        Ok(draft)
    }

    /// The file or built-in name that was opened.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Sets a dotted key to a TOML value or, if `text` is none, to that string.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let value: Value = text
            .trim()
            .parse()
            .unwrap_or_else(|_| Value::String(text.trim().to_owned()));
        let source = Source {
            name: format!("--set {key}={text}"),
            folder: PathBuf::new(),
            is_builtin: false,
        };
        let origin = Origin {
            source: Arc::new(source),
            line: None,
        };
        self.set_value(key, value.clone(), &origin)?;
        if !STUDY_TABLES
            .iter()
            .any(|table| key.split('.').next() == Some(table))
        {
            self.changes.push(Change {
                key: key.to_owned(),
                value,
                origin,
            });
        }
        Ok(())
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The draft without `[sweep]` and `[[variant]]`, and those two.
    pub(super) fn split_study(&self) -> (Self, [Option<Value>; 2]) {
        let mut base = self.clone();
        base.origins.retain(|key, _| {
            !key.split('.')
                .next()
                .is_some_and(|table| STUDY_TABLES.contains(&table))
        });
        let tables = STUDY_TABLES.map(|table| base.table.remove(table));
        (base, tables)
    }

    /// Includes more files as if they stood last in the opened file's `include`, so that its own keys still win.
    pub(super) fn include_beneath(&mut self, includes: Value, origin: &Origin) -> Result<()> {
        self.include_all(includes, origin, &mut Vec::new())?;
        self.own
            .clone()
            .map_or(Ok(()), |own| self.merge_document(&own))?;
        self.table.retain(|key, _| !STUDY_TABLES.contains(&key));
        Ok(())
    }

    pub(super) fn set_value(&mut self, key: &str, value: Value, origin: &Origin) -> Result<()> {
        let mut parts: Vec<&str> = key.split('.').map(str::trim).collect();
        let refuse = |message: String| Error::input(message).at(origin);
        if parts.contains(&"") || parts.len() > MAX_KEY_DEPTH {
            return Err(refuse(format!(
                "`{key}` is not a key; write one such as fabric.nodes"
            )));
        }
        if parts[0] == "include" {
            return Err(refuse(
                "`include` works only inside a file; write a scenario that includes it".to_owned(),
            ));
        }
        let is_indexed = parts
            .get(1)
            .is_some_and(|part| part.parse::<usize>().is_ok());
        if LISTS.contains(&parts[0]) && !is_indexed && (parts.len() > 1 || value.is_table()) {
            parts.insert(1, "0");
        }
        self.merge(&parts, value, &|_| origin.clone())
            .map_err(refuse)
    }

    /// Types and checks the settings.
    pub(crate) fn resolve(&self) -> Result<Resolved> {
        let mut table = self.table.clone();
        table.retain(|key, _| !STUDY_TABLES.contains(&key));
        let mut scenario: Scenario = serde_path_to_error::deserialize(table)
            .map_err(|error| self.locate(complaint::explain(&error)))?;
        super::named::read(self, &mut scenario).map_err(|error| self.locate(error))?;
        scenario.check().map_err(|error| self.locate(error))?;
        let idle = scenario
            .idle_keys()
            .into_iter()
            .filter(|(key, _)| self.is_set_by_user(key));
        let mut warnings: Vec<String> = idle
            .map(|(key, reason)| format!("{} has no effect: {reason}", short_key(&key)))
            .collect();
        if STUDY_TABLES
            .iter()
            .any(|table| self.table.contains_key(*table))
        {
            warnings.push(
                "[sweep] and [[variant]] have no effect here; `fabricsim sweep` runs their points"
                    .to_owned(),
            );
        }
        Ok(Resolved { scenario, warnings })
    }

    /// Adds the file and line of the setting that an error is about.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let Some(key) = error.key() else { return error };
        match self.origin(key) {
            Some(origin) => error.at(origin),
            None => error.at(&self.name),
        }
    }

    /// Where `key` was set, or else the nearest table above it, short of the top-level one.
    pub(super) fn origin(&self, mut key: &str) -> Option<&Origin> {
        while !self.origins.contains_key(key) {
            key = key
                .rsplit_once('.')
                .filter(|(table, _)| table.contains('.'))?
                .0;
        }
        self.origins.get(key)
    }

    /// Presets set more than any one scenario uses, which is nothing to warn about.
    fn is_set_by_user(&self, key: &str) -> bool {
        self.origins
            .get(key)
            .is_some_and(|origin| !origin.source.is_builtin)
    }

    /// `folder` is where to look for a file of that name first; built-in scenarios see only each other.
    fn include(
        &mut self,
        name: &Path,
        folder: Option<&Path>,
        open_files: &mut Vec<PathBuf>,
    ) -> Result<()> {
        self.files_read += 1;
        if open_files.len() >= MAX_INCLUDE_DEPTH || self.files_read > MAX_INCLUDES {
            let message = format!(
                "includes are limited to {MAX_INCLUDE_DEPTH} deep and {MAX_INCLUDES} in all"
            );
            return Err(Error::input(message));
        }
        let path = folder
            .map(|folder| folder.join(name))
            .filter(|path| path.exists() && !path.is_dir());
        let (identity, document) = if let Some(path) = path {
            let folder = path.parent().map(Path::to_owned).unwrap_or_default();
            let source = Source {
                name: path.display().to_string(),
                folder,
                is_builtin: false,
            };
            let document = Document::parse(&text::read(&path)?, source)?;
            (path.canonicalize().unwrap_or(path), document)
        } else {
            let name = name.display().to_string();
            let builtin = builtin::find(&name).ok_or_else(|| not_found(&name))?;
            let source = Source {
                name: builtin.name.to_owned(),
                folder: PathBuf::new(),
                is_builtin: true,
            };
            (
                PathBuf::from(builtin.name),
                Document::parse(builtin.text, source)?,
            )
        };
        if open_files.contains(&identity) {
            return Err(Error::input(format!(
                "{} includes itself; take it out of the cycle",
                name.display()
            )));
        }
        open_files.push(identity);
        self.apply(document, open_files)?;
        open_files.pop();
        Ok(())
    }

    fn apply(&mut self, mut document: Document, open_files: &mut Vec<PathBuf>) -> Result<()> {
        if let Some(includes) = document.table.remove("include") {
            self.include_all(includes, &document.origin("include"), open_files)?;
        }
        self.merge_document(&document)?;
        // The opened file is applied last.
        self.own = Some(Arc::new(document));
        Ok(())
    }

    fn include_all(
        &mut self,
        includes: Value,
        origin: &Origin,
        open_files: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let names = OneOrMany::<PathBuf>::deserialize(includes).map_err(|_| {
            Error::setting("include", "takes a name or a list of names, in quotes").at(origin)
        })?;
        let (folder, own) = (
            (!origin.source.is_builtin).then_some(origin.source.folder.as_path()),
            self.own.take(),
        );
        for name in names.0 {
            self.include(&name, folder, open_files)
                .map_err(|error| error.at(origin))?;
        }
        self.own = own;
        // A description is of its own file, not of one that builds on it.
        self.table.remove("description");
        Ok(())
    }

    fn merge_document(&mut self, document: &Document) -> Result<()> {
        for (key, value) in document.table.clone() {
            let is_first_of_list = LISTS.contains(&key.as_str()) && value.is_table();
            let parts = if is_first_of_list {
                vec![key.as_str(), "0"]
            } else {
                vec![key.as_str()]
            };
            self.merge(&parts, value, &|below| {
                document.origin(&format!("{key}{below}"))
            })
            .map_err(|message| Error::input(message).at(document.origin(&key)))?;
        }
        Ok(())
    }

    /// `origin` is asked about paths below the merged value, such as `.jitter.mean`.
    fn merge(
        &mut self,
        parts: &[&str],
        value: Value,
        origin: &dyn Fn(&str) -> Origin,
    ) -> Result<(), String> {
        let path = parts.join(".");
        note_origins(&mut self.origins, &path, String::new(), &value, origin);
        for (end, _) in path.match_indices('.').skip(1) {
            self.origins
                .entry(path[..end].to_owned())
                .or_insert_with(|| origin(""));
        }
        self.origins
            .entry(parts[0].to_owned())
            .or_insert_with(|| origin(""));
        let empty = || {
            if LISTS.contains(&parts[0]) {
                Value::Array(Vec::new())
            } else {
                Value::Table(Table::new())
            }
        };
        let mut slot = self.table.entry(parts[0]).or_insert_with(empty);
        for part in &parts[1..] {
            slot = child(slot, part)?;
        }
        merge_value(slot, value);
        Ok(())
    }
}

fn not_found(name: &str) -> Error {
    let hint = match closest(name, builtin::all().map(|builtin| builtin.name)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "`fabricsim show` lists the built-in names".to_owned(),
    };
    Error::input(format!(
        "`{name}` is neither a file nor a built-in scenario; {hint}"
    ))
}

/// The entry `part` of a table or list, which is added if it is the next one.
fn child<'a>(parent: &'a mut Value, part: &str) -> Result<&'a mut Value, String> {
    match parent {
        Value::Table(table) => Ok(table
            .entry(part)
            .or_insert_with(|| Value::Table(Table::new()))),
        Value::Array(items) => {
            let next = items.len();
            let index = part.parse::<usize>().ok().filter(|&index| index <= next);
            let index = index
                .ok_or_else(|| format!("`{part}` is no entry of that list; use 0 to {next}"))?;
            if index == next {
                items.push(Value::Table(Table::new()));
            }
            Ok(&mut items[index])
        }
        scalar => {
            *scalar = Value::Table(Table::new());
            child(scalar, part)
        }
    }
}

fn merge_value(slot: &mut Value, value: Value) {
    match (slot, value) {
        (Value::Table(old), Value::Table(new)) => {
            for (key, value) in new {
                merge_value(old.entry(key).or_insert(Value::Boolean(false)), value);
            }
        }
        (slot, value) => *slot = value,
    }
}

fn note_origins(
    origins: &mut BTreeMap<String, Origin>,
    path: &str,
    below: String,
    value: &Value,
    origin: &dyn Fn(&str) -> Origin,
) {
    let key = format!("{path}{below}");
    if let Value::Table(table) = value {
        for (name, value) in table {
            note_origins(origins, path, format!("{below}.{name}"), value, origin);
        }
    } else {
        // Whatever stood here is replaced, so what was known of its parts no longer holds.
        let stale = origins
            .range(format!("{key}.")..format!("{key}/"))
            .map(|(key, _)| key.clone());
        for key in stale.collect::<Vec<_>>() {
            origins.remove(&key);
        }
        for (index, item) in value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .filter(|(_, item)| item.is_table())
        {
            note_origins(origins, path, format!("{below}.{index}"), item, origin);
        }
    }
    origins.insert(key, origin(&below));
}
