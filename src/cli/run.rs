//! `fabricsim run`.

use super::output::{Format, Html, note};
use super::progress::with_progress;
use super::{Verdict, scenario::ScenarioArgs};
use crate::error::{Error, Result};
use crate::load::Resolved;
use crate::load::file::{OutputFile, cannot_write};
use crate::report::run::{BUSIEST_LINKS, RunReport};
use crate::report::run_text;
use crate::report::studies::{replay, run_page, tables::RUN_TABLES, timeline};

use crate::simulation::{self, Recording, Run};
use crate::study::explain::explain;
use crate::study::repeats::{Summary, simulate};
use crate::units::Duration;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Without `--sample`, queues are sampled this often in a run, or less on a fabric so large that memory would suffer.
const SAMPLES: usize = 200;
const SAMPLES_TIMES_LINKS: usize = 8_000_000;

/// How long does it take, beside the formula, and what is the bottleneck?
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  fabricsim run dgx-h100 --nodes 16 --size 1GiB --loss 0.1% --repeats 10"
)]
#[command(group = clap::ArgGroup::new("files").multiple(true).args(["out", "timeline", "html"]))]
pub(super) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    format: Format,
    /// List every link, not only the busiest
    #[arg(long)]
    links: bool,
    #[command(flatten)]
    html: Html,
    /// Write the first repeat's messages as a trace for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Write CSV tables of repeats, messages, links and queue depth
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Sample queue depth at this interval, such as 10us [default: 200 times in the run]
    #[arg(long, value_name = "TIME", requires = "files")]
    sample: Option<Duration>,
}

impl Args {
    pub(super) fn execute(self) -> Result<Verdict> {
        let draft = self.scenario.draft()?;
        let Resolved {
            scenario,
            mut warnings,
        } = draft.resolve()?;
        if self.sample == Some(Duration::ZERO) {
            return Err(Error::input("--sample must be above zero, such as 10us"));
        }
        let tables = self
            .out
            .as_deref()
            .map(table_files)
            .transpose()?
            .unwrap_or_default();
        let (html, trace) = (
            self.html.check()?,
            self.timeline
                .as_deref()
                .map(OutputFile::check)
                .transpose()?,
        );
        let recording = Recording {
            messages: trace.is_some() || self.out.is_some(),
            queues: self.sample,
        };
        let summary = with_progress(|progress| simulate(&scenario, recording, progress));
        let summary = summary.map_err(|error| draft.locate(error))?;
        warnings.extend(summary.warnings.iter().cloned());
        let is_partial = summary
            .first
            .jobs
            .iter()
            .any(|job| job.reused.calls > 0 || job.reused.islands.is_some());
        if recording.messages && is_partial {
            let warning = "a shortcut left some messages and queues out; --set engine.shortcuts=false lists all";
            warnings.push(warning.to_owned());
        }
        let most_links = if self.links {
            usize::MAX
        } else {
            BUSIEST_LINKS
        };
        self.format.print(
            &warnings,
            || RunReport::new(&summary, most_links),
            || run_text::text(&summary, self.links),
        )?;

        // How often to sample, and whether there is a ring to replay, is known only now.
        let lacks_queues = self.sample.is_none() && (html.is_wanted() || self.out.is_some());
        let lacks_messages =
            !recording.messages && html.is_wanted() && replay::is_possible(&summary);
        let recording = Recording {
            messages: recording.messages || lacks_messages,
            ..recording
        };
        let again = (lacks_queues || lacks_messages)
            .then(|| record_again(&summary, recording))
            .transpose()?;
        let recorded = again.as_ref().unwrap_or(&summary.first);
        if self.out.is_some() && recorded.traffic.queues.is_empty() {
            note(
                "note",
                "queues.csv has no rows, because no port had a queue when it was sampled",
            );
        }
        for (file, table) in tables.iter().zip(&RUN_TABLES) {
            file.write_with(|out| (table.write)(out, &summary, recorded))?;
        }
        trace.map_or(Ok(()), |file| {
            file.write_with(|out| timeline::write(out, &summary.fabric, recorded))
        })?;
        if html.is_wanted() {
            let explanation = with_progress(|progress| explain(&summary, progress))?;
            warnings.extend(explanation.warnings.iter().cloned());
            html.write(&warnings, || {
                run_page::page(&summary, recorded, &explanation)
            })?;
        }
        Ok(Verdict::Done)
    }
}

/// The first repeat that finished, once more and with its queues sampled.
fn record_again(summary: &Summary<'_>, recording: Recording) -> Result<Run> {
    let samples = (SAMPLES_TIMES_LINKS / summary.link_bytes.len().max(1)).clamp(10, SAMPLES);
    let every = recording
        .queues
        .unwrap_or(Duration((summary.first.time.0 / samples as u64).max(1)));
    let repeat = summary.repeats.iter().position(Result::is_ok).unwrap_or(0) as u32;
    with_progress(|progress| {
        simulation::run(
            &summary.fabric,
            repeat,
            Recording {
                queues: Some(every),
                ..recording
            },
            progress,
        )
    })
}

/// An earlier run's tables may be replaced, and no other file.
fn table_files(folder: &Path) -> Result<Vec<OutputFile>> {
    std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    let check = |table: &crate::report::studies::tables::Table| {
        let (path, mut start) = (folder.join(table.file), Vec::new());
        let read = std::fs::File::open(&path).and_then(|file| {
            file.take(table.signature.len() as u64)
                .read_to_end(&mut start)
        });
        if read.is_ok_and(|length| length > 0) && start != table.signature.as_bytes() {
            return Err(Error::input(
                "was not written by a run, and would be overwritten; move it, or choose another --out",
            )
            .at(path.display()));
        }
        OutputFile::check(&path)
    };
    RUN_TABLES.iter().map(check).collect()
}
