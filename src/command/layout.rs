//! `layout`: the fastest parallel layout of a training job that fits in memory.

use super::documents::{Destination, Documents};
use super::observer::{announce, stage};
use super::{Observer, Output, Report, Verdict};
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::report::layout::Answer;
use crate::study::layout::Search;
use crate::units::Share;

/// The CUDA context, NCCL's buffers, kernels' workspaces and fragmentation take about this share.
const USUAL_MEMORY_MARGIN: Share = Share(0.1);

#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Options {
    /// Also search these layout keys, which the scenario would otherwise fix, such as tp,pp or all
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEYS", value_delimiter = ','))]
    free: Vec<String>,
    /// The share of a GPU's memory to leave for libraries and fragmentation [default: 10%]
    #[cfg_attr(
        feature = "cli",
        arg(long, value_name = "SHARE", allow_hyphen_values = true)
    )]
    memory_margin: Option<Share>,
}

pub(crate) struct Request {
    pub(crate) scenario: Draft,
    pub(crate) options: Options,
    pub(crate) page: Option<Destination>,
}

impl Request {
    pub(crate) fn execute(self, observer: &dyn Observer) -> Result<Output> {
        let draft = &self.scenario;
        let Options {
            free,
            memory_margin,
        } = &self.options;
        let margin = memory_margin.unwrap_or(USUAL_MEMORY_MARGIN);
        if margin == Share::WHOLE {
            let message = "100% leaves no memory; use less, such as 10%";
            return Err(Error::option("memory_margin", message));
        }
        let mut documents = Documents::default();
        let page_place = documents.reserve_page(self.page.as_ref())?;
        let locate = |error| draft.locate(error);
        let search = Search::new(draft, free, margin).map_err(locate)?;
        let shortlist =
            stage(observer, |progress| search.shortlist(1.0, progress)).map_err(locate)?;
        let found = stage(observer, |progress| {
            search.simulate(&shortlist, !free.is_empty(), progress)
        })
        .map_err(locate)?;

        let answer = Answer {
            search: &search,
            shortlist: &shortlist,
            found: &found,
        };
        let warnings = answer.warnings();
        let fits = !found.candidates.is_empty();
        let report = match fits {
            true => Report::of_study(&warnings, &answer.json(), answer.text(), &answer.fidelity()),
            false => Report::new(&warnings, &answer.json(), answer.text()),
        };
        announce(observer, &report)?;
        if let Some(place) = &page_place {
            documents.write_page(place, answer.page(), &warnings)?;
        }
        Ok(Output {
            report,
            documents: documents.finish(),
            verdict: Verdict::of_check(fits),
        })
    }
}
