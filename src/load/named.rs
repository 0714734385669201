//! The files that a scenario names.

use super::{Draft, text};
use crate::error::{Error, Result, closest};
use crate::import::workloads::{chakra, hugging_face};
use crate::scenario::{Model, Scenario, Trace, Transformer, Work};
use crate::transformer::builtin;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// Puts each model's sizes in place of its name, and each trace beside its path.
pub(super) fn read(draft: &Draft, scenario: &mut Scenario) -> Result<()> {
    for (index, workload) in scenario.workloads.iter_mut().enumerate() {
        let key = |name: &str| format!("workload.{index}.{name}");
        let folder = |key: &str| {
            draft
                .origin(key)
                .map(|origin| origin.source.folder.clone())
                .unwrap_or_default()
        };
        let blame = |key: String| move |error: Error| Error::setting(key, error.to_string());
        if let Work::Training(training) = &mut workload.work
            && let Some(Model::Named(name)) = &training.model
        {
            let model = read_model(name, &folder(&key("model"))).map_err(blame(key("model")))?;
            training.model = Some(Model::Described(Box::new(model)));
        }
        if let Work::Trace(replay) = &mut workload.work
            && let Some(path) = &replay.path
        {
            let prefix = trace_prefix(&folder(&key("path")).join(path));
            replay.trace = Some(Arc::new(read_trace(&prefix).map_err(blame(key("path")))?));
            replay.path = Some(prefix.display().to_string());
        }
    }
    Ok(())
}

/// `name` is a file, a folder that has a `config.json`, or else a built-in name.
fn read_model(name: &str, folder: &Path) -> Result<Transformer> {
    let path = folder.join(name);
    let Some(file) = [path.join("config.json"), path]
        .into_iter()
        .find(|path| path.is_file())
    else {
        return builtin::find(name).ok_or_else(|| {
            let hint = closest(name, builtin::NAMES).map(|meant| format!("did you mean `{meant}`? "));
            let (hint, names) = (hint.unwrap_or_default(), builtin::NAMES.join(", "));
            Error::input(format!(
                "`{name}` is neither a file nor a built-in model; {hint}The built-in ones are {names}"
            ))
        });
    };
    let by_folder = file
        .parent()
        .and_then(Path::file_name)
        .filter(|_| file.ends_with("config.json"));
    let title = by_folder
        .or(file.file_stem())
        .unwrap_or_default()
        .to_string_lossy();
    let model = hugging_face::parse(&text::without_paste_marks(&text::read(&file)?), &title)
        .and_then(|model| model.check().map(|()| model));
    model.map_err(|error| error.at(file.display()))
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
    path.with_file_name(split_rank(&name).map_or(name.trim_end_matches('.'), |(prefix, _)| prefix))
}

fn read_trace(prefix: &Path) -> Result<Trace> {
    let (shown, wanted) = (
        prefix.display(),
        prefix.file_name().unwrap_or_default().to_string_lossy(),
    );
    let folder = prefix
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let mut names: Vec<String> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| file.file_name().into_string().ok())
        .collect();
    // Of a plain and a packed file of one rank, the plain one comes last and stays.
    names.sort_by(|a, b| b.cmp(a));
    let rank_of = |name: &String| {
        split_rank(name)
            .filter(|(prefix, _)| *prefix == wanted)
            .map(|(_, rank)| rank)
    };
    let files: BTreeMap<u32, PathBuf> = names
        .iter()
        .filter_map(|name| Some((rank_of(name)?, folder.join(name))))
        .collect();
    if files.is_empty() {
        let advice = "give the prefix of the PREFIX.RANK.et files, with their folder";
        return Err(Error::input(format!(
            "there is no {shown}.0.et or {shown}.0.et.gz; {advice}"
        )));
    }
    if let Some((rank, _)) = (0u32..)
        .zip(files.keys())
        .find(|(expected, rank)| expected != *rank)
    {
        return Err(Error::input(format!(
            "rank {rank} is missing: there is no {shown}.{rank}.et; add it"
        )));
    }
    let mut reader = chakra::Reader::default();
    for file in files.values() {
        let name = file.display().to_string();
        let mut bytes = text::read_bytes(text::open(file)?, &name)?;
        if bytes.starts_with(&GZIP_MARK) {
            bytes = text::read_bytes(flate2::read::MultiGzDecoder::new(&bytes[..]), &name)?;
        }
        reader.add_rank(&bytes).map_err(|error| error.at(&name))?;
    }
    reader.finish()
}
