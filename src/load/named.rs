//! The files that a scenario names.

use super::{Draft, text, traces};
use crate::error::{Error, Result, closest};
use crate::import::delays;
use crate::import::workloads::{hugging_face, msccl, sizes};
use crate::scenario::{
    Impairment, Jitter, Model, Scenario, Sizes, Training, Transformer, Work, find_keyword,
};
use crate::transformer::{Gpu, builtin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
                let (trace, path) = traces::read(&place.path(&name)?, gpu, draft)?;
                replay.trace = Some(Arc::new(trace));
                replay.path = Some(path.display().to_string());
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

    /// Reports any error of `reader` under this key.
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
