//! The files that a scenario names.

use super::{Draft, text};
use crate::error::{Error, Result, closest};
use crate::import::delays;
use crate::import::workloads::{chakra, hugging_face, msccl, sizes};
use crate::scenario::{
    Impairment, Jitter, Model, Scenario, Sizes, Trace, Training, Transformer, Work, find_keyword,
};
use crate::transformer::{Gpu, builtin};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// Puts each model's sizes and each jitter's samples in place of their names, and each trace beside
/// its path.
pub(super) fn read(
    draft: &Draft,
    scenario: &mut Scenario,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let gpu = scenario
        .node
        .gpu_flops
        .map(|_| Gpu::new(scenario, &Training::default()));
    for (index, workload) in scenario.workloads.iter_mut().enumerate() {
        let place = |key: &str| Place::new(draft, format!("workload.{index}.{key}"));
        if let Work::Training(training) = &mut workload.work
            && let Some(Model::Named(name)) = &training.model
        {
            let mtp_layers = training.mtp_layers;
            let model =
                place("model").read(|place| read_model(name, mtp_layers, place, warnings))?;
            training.model = Some(Model::Described(Box::new(model)));
        }
        if let Work::Flows(flows) = &mut workload.work
            && let Some(Sizes::Named(name)) = &flows.sizes
        {
            flows.sizes = Some(place("sizes").read(|place| read_sizes(name, place, warnings))?);
        }
        if let Work::Collective(collective) = &mut workload.work
            && let Some(name) = collective.schedule.take()
        {
            place("schedule").read(|place| {
                let path = place.path(&name)?;
                collective.program = Some(Arc::new(read_text(&path, warnings, msccl::parse)?));
                collective.schedule = Some(path.display().to_string());
                Ok(())
            })?;
        }
        if let Work::Trace(replay) = &mut workload.work
            && let Some(name) = replay.path.take()
        {
            place("path").read(|place| {
                let prefix = trace_prefix(&place.path(&name)?);
                replay.trace = Some(Arc::new(read_trace(&prefix, gpu, draft)?));
                replay.path = Some(prefix.display().to_string());
                Ok(())
            })?;
        }
    }
    for (index, impairment) in scenario.impairments.iter_mut().enumerate() {
        Place::new(draft, format!("impairment.{index}.jitter.file"))
            .read(|place| read_jitter(impairment, place, warnings))?;
    }
    Ok(())
}

/// A key that names a file.
struct Place<'a> {
    draft: &'a Draft,
    key: String,
}

impl<'a> Place<'a> {
    fn new(draft: &'a Draft, key: String) -> Self {
        Self { draft, key }
    }

    /// A relative path starts from the folder of the file that set the key.
    fn path(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let path = match self.draft.origin(&self.key) {
            Some(origin) => origin.source.folder.join(name),
            None => name.as_ref().to_owned(),
        };
        self.draft.admit_file(&path)?;
        Ok(path)
    }

    /// Any error of `reader` is one of this key.
    fn read<T>(self, reader: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        reader(&self).map_err(|error| Error::setting(self.key, error.to_string()))
    }
}

fn read_text<T>(
    path: &Path,
    warnings: &mut Vec<String>,
    parse: fn(&str) -> Result<T>,
) -> Result<T> {
    let text = text::read(path)?;
    text.add_warning_to(warnings);
    parse(&text::tidied(&text.content)).map_err(|error| error.at(path.display()))
}

fn read_sizes(name: &str, place: &Place<'_>, warnings: &mut Vec<String>) -> Result<Sizes> {
    match Sizes::built_in(name) {
        Some(sizes) => Ok(sizes),
        None => read_text(&place.path(name)?, warnings, sizes::parse),
    }
}

fn read_jitter(
    impairment: &mut Impairment,
    place: &Place<'_>,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let Some(Jitter::Empirical { samples, file }) = &mut impairment.jitter else {
        return Ok(());
    };
    let Some(name) = file.take() else {
        return Ok(());
    };
    let path = place.path(name)?;
    let text = text::read(&path)?;
    text.add_warning_to(warnings);
    let measured = delays::parse(&text.content).map_err(|error| error.at(path.display()))?;
    *samples = measured.samples;
    if measured.lacks_test_name {
        warnings.push(format!(
            "{} does not name its perftest test, so its times are taken as one-way; if they are \
             the round trips of ib_read_lat or ib_atomic_lat, keep the test's title in the file",
            path.display()
        ));
    }
    if measured.are_end_to_end && find_keyword(&impairment.on, &["fabric"]).is_ok() {
        warnings.push(format!(
            "{} was measured over a whole path, but its jitter is drawn on each link; \
             set impairment.on = \"ingress\" to draw it once",
            path.display()
        ));
    }
    Ok(())
}

/// `name` is a file, a folder that has a `config.json`, or else a built-in name.
fn read_model(
    name: &str,
    mtp_layers: u32,
    place: &Place<'_>,
    warnings: &mut Vec<String>,
) -> Result<Transformer> {
    let candidates = [
        place.path(Path::new(name).join("config.json"))?,
        place.path(name)?,
    ];
    let Some(file) = candidates.iter().find(|path| path.is_file()) else {
        return builtin::find(name).ok_or_else(|| unknown_model(name));
    };
    let text = text::read(file)?;
    text.add_warning_to(warnings);
    let in_file = |error: Error| error.at(file.display());
    let mut notes = Vec::new();
    let model = hugging_face::parse(
        &text::tidied(&text.content),
        &model_name(file),
        mtp_layers,
        &mut notes,
    )
    .map_err(in_file)?;
    model.check().map_err(in_file)?;
    warnings.extend(
        notes
            .iter()
            .map(|note| format!("{}: {note}", file.display())),
    );
    Ok(model)
}

fn unknown_model(name: &str) -> Error {
    let hint = match closest(name, builtin::NAMES) {
        Some(meant) => format!("did you mean `{meant}`? "),
        None => String::new(),
    };
    let names = builtin::NAMES.join(", ");
    Error::input(format!(
        "`{name}` is neither a file nor a built-in model; {hint}The built-in ones are {names}"
    ))
}

/// A model is named after its file or, if that is a `config.json`, after its folder.
fn model_name(file: &Path) -> String {
    let name = match file.parent().and_then(Path::file_name) {
        Some(folder) if file.ends_with("config.json") => folder,
        _ => file.file_stem().unwrap_or_default(),
    };
    name.to_string_lossy().into_owned()
}

/// Splits `all_reduce.3.et` or `all_reduce.3.et.gz` into `all_reduce` and 3.
fn split_rank(name: &str) -> Option<(&str, u32)> {
    let (prefix, rank) = name
        .strip_suffix(".gz")
        .unwrap_or(name)
        .strip_suffix(".et")?
        .rsplit_once('.')?;
    Some((prefix, rank.parse().ok()?))
}

/// One rank's file stands for the whole trace.
fn trace_prefix(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match split_rank(&name) {
        Some((prefix, _)) => path.with_file_name(prefix),
        None => path.with_file_name(name.trim_end_matches('.')),
    }
}

fn read_trace(prefix: &Path, gpu: Option<Gpu>, draft: &Draft) -> Result<Trace> {
    draft.admit_file(prefix.parent().unwrap_or(prefix))?;
    let shown = prefix.display();
    let files = files_by_rank(prefix);
    if files.is_empty() {
        let advice = "give the prefix of the PREFIX.RANK.et files, with their folder";
        return Err(Error::input(format!(
            "there is no {shown}.0.et or {shown}.0.et.gz; {advice}"
        )));
    }
    if let Some(rank) = (0..files.len() as u32).find(|rank| !files.contains_key(rank)) {
        return Err(Error::input(format!(
            "rank {rank} is missing: there is no {shown}.{rank}.et; add it"
        )));
    }
    let mut reader = chakra::Reader::new(gpu);
    for file in files.values() {
        draft.admit_file(file)?;
        let name = file.display().to_string();
        let mut bytes = text::read_bytes(text::open(file)?, &name)?;
        if bytes.starts_with(&GZIP_MARK) {
            bytes = text::read_bytes(flate2::read::MultiGzDecoder::new(&bytes[..]), &name)?;
        }
        reader.add_rank(&bytes).map_err(|error| error.at(&name))?;
    }
    reader.finish()
}

/// Finds the files `PREFIX.RANK.et` and `PREFIX.RANK.et.gz`.
fn files_by_rank(prefix: &Path) -> BTreeMap<u32, PathBuf> {
    let wanted = prefix.file_name().unwrap_or_default().to_string_lossy();
    let folder = prefix
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let mut files = BTreeMap::new();
    let Ok(entries) = folder.read_dir() else {
        return files;
    };
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    // Of a plain and a packed file of one rank, the plain one sorts first and is taken.
    names.sort();
    for name in &names {
        if let Some((own_prefix, rank)) = split_rank(name)
            && own_prefix == wanted
        {
            files.entry(rank).or_insert_with(|| folder.join(name));
        }
    }
    files
}
