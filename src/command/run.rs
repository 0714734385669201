//! `run`: simulates a scenario, and writes its tables, timeline and page.

use super::documents::{Destination, Documents, Reserved};
use super::observer::{announce, stage, stop_if_cancelled};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::file::cannot_write;
use crate::load::{Draft, Resolved};
use crate::report::run::{Alternatives, BUSIEST_LINKS, RunReport};
use crate::report::run_text;
use crate::report::studies::tables::{RUN_TABLES, Table};
use crate::report::studies::{outline, replay, ring, run_page, timeline, topology};
use crate::simulation::{self, Recording, Run};
use crate::study::critical_path::CriticalPath;
use crate::study::explain::explain;
use crate::study::faster_algorithm::faster_algorithm;
use crate::study::repeats::{Summary, simulate};
use crate::study::sensitivity::sensitivity;
use crate::units::Duration;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Unless the request gives an interval, queues are sampled this many times in a run.
const MOST_SAMPLES: usize = 200;
/// A large fabric gets fewer samples to spare memory, down to `FEWEST_SAMPLES`.
const MOST_SAMPLES_TIMES_LINKS: usize = 8_000_000;
const FEWEST_SAMPLES: usize = 10;

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// List every link, not only the busiest
    #[cfg_attr(feature = "cli", arg(long))]
    links: bool,
    /// The time between samples of queue depth in the written files, such as 10us [default: 1/200 of the run]
    #[cfg_attr(feature = "cli", arg(long, value_name = "TIME", requires = "files"))]
    sample: Option<Duration>,
    /// What the web page draws. Each comes in memory, as JSON.
    #[cfg_attr(feature = "cli", arg(skip))]
    views: Vec<View>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
    pub(crate) page: Option<Destination>,
    /// The first repeat's messages, as a trace for Perfetto.
    pub(crate) timeline: Option<Destination>,
    /// The CSV tables. A path is that of their folder.
    pub(crate) tables: Option<Destination>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum View {
    /// What was timed, and the parts of the time.
    Outline,
    /// The first workload's last steps, with the messages of their rings.
    Ring,
    /// The fabric, with the load of its links.
    Map,
}

pub(crate) struct Response {
    pub(crate) output: Output,
    /// The report's JSON as typed data.
    pub(crate) numbers: RunReport,
}

/// Where each document that was asked for goes.
struct Places {
    /// One for each of `RUN_TABLES`, or none at all.
    tables: Vec<Reserved>,
    page: Option<Reserved>,
    timeline: Option<Reserved>,
}

impl Request {
    /// Asks for the report alone.
    pub(crate) fn new(scenario: Draft) -> Self {
        Self {
            scenario,
            options: Options::default(),
            page: None,
            timeline: None,
            tables: None,
        }
    }

    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Response> {
        let Resolved {
            scenario,
            mut warnings,
        } = self.scenario.resolve()?;
        if self.options.sample == Some(Duration::ZERO) {
            return Err(Error::option(
                "sample",
                "write a time above zero, such as 10us",
            ));
        }
        let mut documents = Documents::default();
        let places = self.reserve(&mut documents)?;

        let recording = self.recording();
        let summary = stage(observer, |progress| {
            simulate(&scenario, recording, progress)
        })
        .map_err(|error| self.scenario.locate(error))?;
        warnings.extend(summary.warnings.iter().cloned());
        if recording.messages && omits_messages(&summary.first) {
            let warning = "repeated collectives were simulated once, so some messages and queues are left out; \
                           --set engine.shortcuts=false lists all";
            warnings.push(warning.to_owned());
        }

        let alternatives = stage(observer, |progress| {
            Ok(Alternatives {
                defaults: sensitivity(&summary, &self.scenario, progress)?,
                algorithm: faster_algorithm(&summary, progress)?,
            })
        })?;
        let most_links = if self.options.links {
            usize::MAX
        } else {
            BUSIEST_LINKS
        };
        let text = run_text::text(&summary, &alternatives, self.options.links);
        let numbers = RunReport::new(&summary, most_links).with_alternatives(&alternatives);
        let report = Report::new(&warnings, &numbers, text);
        announce(observer, &report)?;

        let rerun = self.record_what_is_missing(&summary, observer)?;
        let recorded = rerun.as_ref().unwrap_or(&summary.first);
        if self.tables.is_some() && recorded.traffic.queues.is_empty() {
            observer
                .note("queues.csv has no rows, because no port had a queue when it was sampled");
        }
        for (place, table) in places.tables.iter().zip(&RUN_TABLES) {
            stop_if_cancelled(observer)?;
            documents.write(place, |out| (table.write)(out, &summary, recorded))?;
        }
        if let Some(place) = &places.timeline {
            stop_if_cancelled(observer)?;
            let path = CriticalPath::of(&summary, &|| stop_if_cancelled(observer))?;
            documents.write(place, |out| {
                timeline::write(out, &summary.fabric, recorded, &path)
            })?;
        }
        if let Some(place) = &places.page {
            let explanation = stage(observer, |progress| explain(&summary, progress))?;
            warnings.extend(explanation.warnings.iter().cloned());
            let rows = run_text::rows(&summary, &alternatives);
            let page = run_page::page(&summary, rows, recorded, &explanation);
            documents.write_page(place, page, &warnings)?;
        }
        for view in &self.options.views {
            let (name, json) = match view {
                View::Outline => ("outline.json", outline::json(&summary)),
                View::Ring => ("ring.json", ring::json(&summary, recorded)?),
                View::Map => ("map.json", topology::json(&summary, &[])),
            };
            documents.keep(name, json.to_string().into_bytes());
        }

        let output = Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::Done,
        };
        Ok(Response { output, numbers })
    }

    fn reserve(&self, documents: &mut Documents) -> Result<Places> {
        // The tables come first, since the other files may lie in the folder that they create.
        let tables = match &self.tables {
            Some(folder) => reserve_tables(folder, documents)?,
            None => Vec::new(),
        };
        let page = documents.reserve_page(self.page.as_ref())?;
        let timeline = match &self.timeline {
            Some(file) => Some(documents.reserve(file, "timeline.json", "--timeline")?),
            None => None,
        };
        Ok(Places {
            tables,
            page,
            timeline,
        })
    }

    /// What is known before the run to be worth recording.
    fn recording(&self) -> Recording {
        Recording {
            messages: self.timeline.is_some()
                || self.tables.is_some()
                || self.options.views.contains(&View::Ring),
            trail: self.page.is_some() || self.timeline.is_some(),
            queues: self.options.sample,
        }
    }

    /// Runs the first repeat that finished once more, if the documents need more than it recorded.
    /// How often to sample, and whether there is a ring to replay, is known only after a run.
    fn record_what_is_missing(
        &self,
        summary: &Summary<'_>,
        observer: &dyn Observer,
    ) -> Result<Option<Run>> {
        let recorded = self.recording();
        let shows_queues = self.page.is_some() || self.tables.is_some();
        let lacks_queues = shows_queues && recorded.queues.is_none();
        let lacks_messages =
            !recorded.messages && self.page.is_some() && replay::is_possible(summary);
        if !lacks_queues && !lacks_messages {
            return Ok(None);
        }
        let interval = recorded.queues.unwrap_or_else(|| default_interval(summary));
        let recording = Recording {
            messages: recorded.messages || lacks_messages,
            trail: false,
            queues: Some(interval),
        };
        let run = stage(observer, |progress| {
            simulation::run(&summary.fabric, summary.first_repeat(), recording, progress)
        })?;
        Ok(Some(run))
    }
}

/// Whether a shortcut accounted for some messages without simulating them.
fn omits_messages(run: &Run) -> bool {
    run.jobs.iter().any(|job| job.reused.calls > 0)
}

fn default_interval(summary: &Summary<'_>) -> Duration {
    let links = summary.link_bytes.len().max(1);
    let samples = (MOST_SAMPLES_TIMES_LINKS / links).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
    Duration((summary.first.time.0 / samples as u64).max(1))
}

fn reserve_tables(folder: &Destination, documents: &mut Documents) -> Result<Vec<Reserved>> {
    if let Destination::Path(folder) = folder {
        fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    }
    let mut places = Vec::new();
    for table in &RUN_TABLES {
        let destination = match folder {
            Destination::Memory => Destination::Memory,
            Destination::Path(folder) => {
                let path = folder.join(table.file);
                check_replaceable(&path, table)?;
                Destination::Path(path)
            }
        };
        places.push(documents.reserve(&destination, table.file, "--out")?);
    }
    Ok(places)
}

/// An earlier run's table may be replaced, and no other file.
fn check_replaceable(path: &Path, table: &Table) -> Result<()> {
    let signature = table.signature.as_bytes();
    let mut start = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(signature.len() as u64).read_to_end(&mut start));
    let has_contents = read.is_ok_and(|length| length > 0);
    if has_contents && start != signature {
        let message = "was not written by a run, and would be overwritten; \
                       move it, or choose another --out";
        return Err(Error::input(message).at(path.display()));
    }
    Ok(())
}
