//! Settings merged from files and flags, each with its origin, before they are typed and checked.

use super::document::{Document, Origin, Source};
use super::settings::{LISTS, Settings};
use super::{Bounds, builtin, named, serde_error, text};
use crate::error::{Error, Result, closest, short_key};
use crate::scenario::{Network, OneOrMany, Scenario};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Value;

/// Tables that describe many scenarios, and so are no part of any one.
const STUDY_TABLES: [&str; 2] = ["sweep", "variant"];
const MAX_INCLUDE_DEPTH: usize = 32;
const MAX_INCLUDES: usize = 1000;
const MAX_KEY_DEPTH: usize = 8;

/// Python pickles a draft as JSON, and pickles must keep opening: a new field needs a default.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Draft {
    name: String,
    settings: Settings,
    files_read: usize,
    /// The file that was opened, without what it includes.
    opened: Option<Arc<Document>>,
    /// What `set` has changed, in order.
    changes: Vec<Change>,
    /// One warning for each file with bytes that could not be decoded.
    encoding_warnings: Vec<String>,
    #[serde(skip)]
    bounds: Option<Bounds>,
}

/// A key, its new value, and where that was set.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) origin: Origin,
}

/// The values of `[sweep]` and `[[variant]]`.
pub(super) struct Study {
    pub(super) sweep: Option<Value>,
    pub(super) variants: Option<Value>,
}

/// A checked scenario, and what its author should know about it.
#[derive(Debug, Clone)]
pub(crate) struct Resolved {
    pub(crate) scenario: Scenario,
    pub(crate) warnings: Vec<String>,
}

/// A file or a built-in scenario that has been read.
struct Included {
    /// Its canonical path or built-in name, by which a cycle is found.
    identity: PathBuf,
    document: Document,
}

impl Draft {
    /// Opens a file, or else a built-in scenario.
    pub(crate) fn open(name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let mut draft = Self {
            name: name.display().to_string(),
            ..Self::default()
        };
        let working_folder = Path::new("");
        draft
            .include(name, Some(working_folder), &mut Vec::new())
            .map_err(|error| error.with_notes(&draft.encoding_warnings))?;
        Ok(draft)
    }

    /// A network preset by itself.
    pub(crate) fn of_network(network: Network) -> Result<Self> {
        let mut draft = Self::default();
        draft.include(Path::new(&network.to_string()), None, &mut Vec::new())?;
        draft.settings.table.remove("description");
        Ok(draft)
    }

    /// Reads scenario text, whose relative paths start from the working folder. `name` is for
    /// messages.
    pub(crate) fn from_text(name: &str, text: &str) -> Result<Self> {
        Self::within(None, name, text)
    }

    /// Like `from_text`, for text that may come from anyone.
    pub(crate) fn within(bounds: Option<Bounds>, name: &str, text: &str) -> Result<Self> {
        let document = Document::parse(text, Source::named(name.to_owned()))?;
        Self::of_document(bounds, document)
    }

    fn of_document(bounds: Option<Bounds>, document: Document) -> Result<Self> {
        let mut draft = Self {
            name: document.source.name.clone(),
            bounds,
            ..Self::default()
        };
        draft
            .apply(document, &mut Vec::new())
            .map_err(|error| error.with_notes(&draft.encoding_warnings))?;
        Ok(draft)
    }

    /// Like `from_text`, for a file that has been decoded.
    #[cfg(feature = "cli")]
    pub(crate) fn from_decoded(name: &str, text: &text::Text) -> Result<Self> {
        let document = Document::parse_file(text, Source::named(name.to_owned()))?;
        let mut draft = Self::of_document(None, document)?;
        text.add_warning_to(&mut draft.encoding_warnings);
        Ok(draft)
    }

    /// The file or built-in name that was opened.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Sets a dotted key to a TOML value. If `text` is not valid TOML, it is taken as a string.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<()> {
        let value: Value = text
            .trim()
            .parse()
            .unwrap_or_else(|_| Value::String(text.trim().to_owned()));
        self.change(key, value, format!("--set {key}={text}"))
    }

    /// Sets a dotted key. An error in its value is said to be at `place`.
    pub(crate) fn change(&mut self, key: &str, value: Value, place: String) -> Result<()> {
        let origin = Origin {
            source: Arc::new(Source::named(place)),
            line: None,
        };
        self.set_value(key, value.clone(), &origin)?;
        if !is_study_key(key) {
            let key = key.to_owned();
            self.changes.push(Change { key, value, origin });
        }
        Ok(())
    }

    /// Sweeps a key over `values`, also if it has been set to one value before.
    #[cfg(feature = "cli")]
    pub(crate) fn sweep(&mut self, key: &str, values: Value) -> Result<()> {
        self.changes
            .retain(|change| short_key(&change.key) != short_key(key));
        self.change(&format!("sweep.{key}"), values, "the sweep".to_owned())
    }

    /// The keys of all the draft's files, as they were written.
    pub(crate) fn into_table(self) -> toml::Table {
        self.settings.table
    }

    /// Whether the key was set after the files were read.
    pub(crate) fn is_changed(&self, key: &str) -> bool {
        self.changes.iter().any(|change| change.key == key)
    }

    /// Refuses a file that this scenario may not read.
    pub(super) fn admit_file(&self, path: &Path) -> Result<()> {
        match &self.bounds {
            Some(bounds) => bounds.admit_file(path),
            None => Ok(()),
        }
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Takes `[sweep]` and `[[variant]]` out of the draft.
    pub(super) fn take_study(&mut self) -> Study {
        self.settings.origins.retain(|key, _| !is_study_key(key));
        Study {
            sweep: self.settings.table.remove("sweep"),
            variants: self.settings.table.remove("variant"),
        }
    }

    /// Includes more files as if they stood last in the opened file's `include`, so that its own
    /// keys still win.
    pub(super) fn include_beneath(&mut self, includes: Value, origin: &Origin) -> Result<()> {
        self.include_all(includes, origin, &mut Vec::new())
            .map_err(|error| error.with_notes(&self.encoding_warnings))?;
        if let Some(opened) = self.opened.clone() {
            self.merge_document(&opened)?;
        }
        self.settings
            .table
            .retain(|key, _| !STUDY_TABLES.contains(&key));
        Ok(())
    }

    pub(super) fn set_value(&mut self, key: &str, value: Value, origin: &Origin) -> Result<()> {
        let refuse = |message: String| Error::input(message).at(origin);
        let mut parts: Vec<&str> = key.split('.').map(str::trim).collect();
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
        // A key without an index means the list's first entry.
        let is_indexed = parts
            .get(1)
            .is_some_and(|part| part.parse::<usize>().is_ok());
        let is_one_entry = parts.len() > 1 || value.is_table();
        if LISTS.contains(&parts[0]) && !is_indexed && is_one_entry {
            parts.insert(1, "0");
        }
        self.settings
            .merge(&parts, value, &|_| origin.clone())
            .map_err(refuse)
    }

    /// Types and checks the settings.
    pub(crate) fn resolve(&self) -> Result<Resolved> {
        let mut warnings = Vec::new();
        let mut resolved = self.resolve_apart(&mut warnings)?;
        resolved.warnings.splice(..0, warnings);
        Ok(resolved)
    }

    /// The same, but the warnings from reading files go to `file_warnings`.
    pub(crate) fn resolve_apart(&self, file_warnings: &mut Vec<String>) -> Result<Resolved> {
        file_warnings.extend_from_slice(&self.encoding_warnings);
        let scenario = self
            .checked_scenario(file_warnings)
            .map_err(|error| self.locate(error).with_notes(file_warnings))?;
        let mut warnings = Vec::new();
        for (key, reason) in scenario.idle_keys() {
            if self.is_set_by_user(&key) {
                warnings.push(format!("{} has no effect: {reason}", short_key(&key)));
            }
        }
        let has_table = |table: &&str| self.settings.table.contains_key(*table);
        if STUDY_TABLES.iter().any(has_table) {
            let warning = "[sweep] and [[variant]] have no effect here; `fabricsim sweep` runs \
                           their points";
            warnings.push(warning.to_owned());
        }
        Ok(Resolved { scenario, warnings })
    }

    /// Whether every key is known, every value has its type, and every named file can be read.
    pub(crate) fn is_readable(&self) -> bool {
        self.typed_scenario(&mut Vec::new()).is_ok()
    }

    /// The cluster's GPUs, even if other settings contradict each other.
    pub(crate) fn gpus(&self) -> Option<u32> {
        let scenario = self.typed_scenario(&mut Vec::new()).ok()?;
        scenario.fabric.nodes.checked_mul(scenario.node.gpus)
    }

    /// The largest cluster that may be asked for.
    pub(crate) fn most_gpus(&self) -> u32 {
        self.bounds
            .as_ref()
            .map_or(u32::MAX, |bounds| bounds.most_gpus)
    }

    fn checked_scenario(&self, warnings: &mut Vec<String>) -> Result<Scenario> {
        let scenario = self.typed_scenario(warnings)?;
        self.check(&scenario)?;
        Ok(scenario)
    }

    /// The settings with their types, for a study that changes some before it calls `check`.
    pub(crate) fn unchecked(&self, warnings: &mut Vec<String>) -> Result<Scenario> {
        warnings.extend_from_slice(&self.encoding_warnings);
        self.typed_scenario(warnings)
            .map_err(|error| self.locate(error).with_notes(warnings))
    }

    pub(crate) fn check(&self, scenario: &Scenario) -> Result<()> {
        scenario.check()?;
        match &self.bounds {
            Some(bounds) => bounds.admit_cluster(scenario),
            None => Ok(()),
        }
    }

    /// The files that the scenario names, and NCCL's variables, may add to `warnings`.
    fn typed_scenario(&self, warnings: &mut Vec<String>) -> Result<Scenario> {
        let mut table = self.settings.table_with_network()?;
        table.retain(|key, _| !STUDY_TABLES.contains(&key));
        let mut scenario: Scenario = serde_path_to_error::deserialize(table)
            .map_err(|error| serde_error::explain(&error))?;
        named::read(self, &mut scenario, warnings)?;
        for (key, variable) in scenario.apply_env()? {
            if self.is_set_by_user(key) {
                warnings.push(format!("{key} has no effect: {variable} overrules it"));
            }
        }
        scenario.complete();
        Ok(scenario)
    }

    /// Adds the file and line of the setting that an error is about.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let Some(key) = error.key() else { return error };
        match self.origin(key) {
            Some(origin) => error.at(origin),
            None => error.at(&self.name),
        }
    }

    /// Where `key` was set, or else the nearest table above it.
    pub(super) fn origin(&self, key: &str) -> Option<&Origin> {
        self.settings.nearest_origin(key)
    }

    /// The network preset that the scenario rests on.
    pub(crate) fn network(&self) -> Option<Network> {
        self.settings.network()
    }

    /// Whether any key comes from this preset.
    pub(crate) fn includes(&self, preset: &str) -> bool {
        let mut keys = self.settings.origins.keys();
        keys.any(|key| self.settings.preset_of(key) == Some(preset))
    }

    /// The keys directly in a table that the user has set.
    pub(crate) fn own_keys_in(&self, table: &str) -> Vec<String> {
        let values = self.settings.table.get(table).and_then(Value::as_table);
        let keys = values
            .into_iter()
            .flatten()
            .map(|(name, _)| format!("{table}.{name}"));
        keys.filter(|key| self.is_set_by_user(key)).collect()
    }

    pub(crate) fn is_set(&self, key: &str) -> bool {
        self.settings.origins.contains_key(key)
    }

    /// Whether a user's file or flag set the key. A preset's unused keys earn no warning.
    pub(crate) fn is_set_by_user(&self, key: &str) -> bool {
        let origin = self.settings.origins.get(key);
        origin.is_some_and(|origin| !origin.source.is_builtin)
    }

    /// Applies the file `name` in `folder`, or else the built-in scenario of that name.
    /// `open_files` are those whose includes have led here.
    fn include(
        &mut self,
        name: &Path,
        folder: Option<&Path>,
        open_files: &mut Vec<PathBuf>,
    ) -> Result<()> {
        self.files_read += 1;
        if open_files.len() >= MAX_INCLUDE_DEPTH || self.files_read > MAX_INCLUDES {
            return Err(Error::input(format!(
                "includes are limited to {MAX_INCLUDE_DEPTH} deep and {MAX_INCLUDES} in all"
            )));
        }
        let path = folder.map(|folder| folder.join(name));
        if let Some(path) = &path {
            self.admit_file(path)?;
        }
        let included = match path {
            Some(path) if path.exists() && !path.is_dir() => self.read_file(path)?,
            _ => read_builtin(&name.display().to_string())?,
        };
        if open_files.contains(&included.identity) {
            return Err(Error::input(format!(
                "{} includes itself; take it out of the cycle",
                name.display()
            )));
        }
        open_files.push(included.identity);
        self.apply(included.document, open_files)?;
        open_files.pop();
        Ok(())
    }

    fn read_file(&mut self, path: PathBuf) -> Result<Included> {
        let text = text::read(&path)?;
        let source = Source {
            name: path.display().to_string(),
            folder: path.parent().map(Path::to_owned).unwrap_or_default(),
            is_builtin: false,
        };
        let document = Document::parse_file(&text, source)?;
        text.add_warning_to(&mut self.encoding_warnings);
        Ok(Included {
            document,
            identity: path.canonicalize().unwrap_or(path),
        })
    }

    /// Merges what a document includes, and then its own keys.
    fn apply(&mut self, mut document: Document, open_files: &mut Vec<PathBuf>) -> Result<()> {
        if let Some(includes) = document.table.remove("include") {
            self.include_all(includes, &document.origin("include"), open_files)?;
        }
        self.merge_document(&document)?;
        // The opened file is applied last, so it is the one that stays here.
        self.opened = Some(Arc::new(document));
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
        // Built-in scenarios see only each other.
        let folder = if origin.source.is_builtin {
            None
        } else {
            Some(origin.source.folder.as_path())
        };
        let opened = self.opened.take();
        for name in names.0 {
            self.include(&name, folder, open_files)
                .map_err(|error| error.at(origin))?;
        }
        self.opened = opened;
        // An included file's description is not inherited.
        self.settings.table.remove("description");
        Ok(())
    }

    fn merge_document(&mut self, document: &Document) -> Result<()> {
        for (key, value) in &document.table {
            let mut parts = vec![key.as_str()];
            // One table in place of a list is that list's first entry.
            if LISTS.contains(&key.as_str()) && value.is_table() {
                parts.push("0");
            }
            let origin_of = |below: &str| document.origin(&format!("{key}{below}"));
            self.settings
                .merge(&parts, value.clone(), &origin_of)
                .map_err(|message| Error::input(message).at(document.origin(key)))?;
        }
        Ok(())
    }
}

/// Whether a dotted key is in `[sweep]` or `[[variant]]`.
pub(super) fn is_study_key(key: &str) -> bool {
    let table = key.split('.').next().unwrap_or_default();
    STUDY_TABLES.contains(&table)
}

fn read_builtin(name: &str) -> Result<Included> {
    let builtin = builtin::find(name).ok_or_else(|| not_found(name))?;
    let source = Source {
        is_builtin: true,
        ..Source::named(builtin.name.to_owned())
    };
    Ok(Included {
        identity: PathBuf::from(builtin.name),
        document: Document::parse(builtin.text, source)?,
    })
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
