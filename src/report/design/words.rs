//! A design's choice, its reason and its doubts, in sentences.

use super::Answer;
use crate::report::words::{counted, grouped, workload_name};
use crate::study::design::{Entry, goes_by_steps};
use crate::units::{Duration, Share, significant};

/// About how long a network is kept.
const YEARS_IN_SERVICE: f64 = 5.0;

/// A slowdown, to a tenth of a percent.
pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Answer<'_> {
    pub(super) fn time_name(&self) -> &'static str {
        if goes_by_steps(&self.design.chosen) {
            "step time"
        } else {
            "time"
        }
    }

    fn outlay(&self, amount: f64) -> String {
        if self.has_prices() {
            grouped(amount)
        } else {
            counted(amount, "switch port")
        }
    }

    /// The choice, and why.
    pub(super) fn verdict(&self) -> [String; 2] {
        let Entry { candidate, trial } = self.choice;
        let choice = format!(
            "Choose {}: {} for {}, with a {} of {}.",
            candidate.name,
            counted(candidate.inventory.switches, "switch"),
            self.outlay(candidate.outlay()),
            self.time_name(),
            Duration::readable(trial.time_s)
        );
        let saving = self.fastest.candidate.outlay() - candidate.outlay();
        let slowdown = percent(self.ranking.slowdown(self.choice));
        let against_fastest = if std::ptr::eq(self.choice, self.fastest) {
            "No fabric is faster".to_owned()
        } else if saving > 0.0 {
            let name = &self.fastest.candidate.name;
            format!(
                "It saves {} against the fastest ({name}) and takes {slowdown} longer",
                self.outlay(saving)
            )
        } else {
            format!(
                "It takes {slowdown} longer than the fastest ({})",
                self.fastest.candidate.name
            )
        };
        let against_cheaper = match self.ranking.runner_up() {
            Some(rival) => format!(
                "every cheaper one takes at least {} longer than the fastest",
                percent(self.ranking.slowdown(rival))
            ),
            None => "none that was tried is cheaper".to_owned(),
        };
        [choice, format!("{against_fastest}; {against_cheaper}.")]
    }

    pub(super) fn method(&self) -> String {
        let mut text = format!(
            "The choice is the cheapest of {} within {} of the fastest",
            counted(self.ranking.entries.len() as f64, "fabric"),
            Share(self.ranking.max_slowdown)
        );
        if !self.design.skipped.is_empty() {
            text += &format!(
                "; {} more cannot be built or fail the jobs",
                self.design.skipped.len()
            );
        }
        let confirmation = match &self.design.confirmation {
            Some(finer) => format!(
                "At the {} level it takes {}, and the fastest {}.",
                finer.level,
                Duration::readable(finer.time_s),
                Duration::readable(finer.fastest_s)
            ),
            None => "No finer level has checked it.".to_owned(),
        };
        format!("{text}.\n{confirmation}")
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.design.warnings.clone();
        warnings.extend(self.price_warning());
        warnings.extend(self.choice.trial.warnings.iter().cloned());
        warnings.extend(self.fidelity().caveats);
        warnings.extend(self.chance_warning());
        warnings.extend(self.level_warning());
        warnings.extend(self.job_warning());
        warnings.extend(self.waste_warning());
        crate::report::html::distinct(&warnings)
    }

    fn price_warning(&self) -> Option<String> {
        let cost = &self.design.chosen.cost;
        let warning = match (cost.switch, &cost.cable) {
            _ if !self.has_prices() => {
                "[cost] has no prices, so fabrics are ranked by their switch ports"
            }
            (None, _) => "cost.switch is not set, so switches count as free",
            (_, None) => "cost.cable is not set, so cables count as free",
            _ => return None,
        };
        Some(warning.to_owned())
    }

    fn chance_warning(&self) -> Option<String> {
        let mut contenders = [Some(self.choice), self.ranking.runner_up()]
            .into_iter()
            .flatten();
        let close = contenders.find(|entry| self.ranking.is_close(entry))?;
        Some(format!(
            "{} is too near the limit for its {} to tell the side; more --repeats may change the choice",
            close.candidate.name,
            counted(close.trial.draws_s.len() as f64, "draw")
        ))
    }

    fn level_warning(&self) -> Option<String> {
        let finer = self.design.confirmation.as_ref()?;
        let slowdown = finer.time_s / finer.fastest_s - 1.0;
        (slowdown > self.ranking.max_slowdown).then(|| {
            format!(
                "at the {0} level the choice takes {1} longer than the fastest, which is past the \
                 limit; search again with --level {0}",
                finer.level,
                percent(slowdown)
            )
        })
    }

    /// The run ends with its longest job, which can hide what a shorter one loses.
    fn job_warning(&self) -> Option<String> {
        let scenario = &self.design.chosen;
        let (worst, slowdown) = (0..scenario.workloads.len())
            .filter(|&job| !scenario.workloads[job].background)
            .filter_map(|job| Some((job, self.job_slowdown(job)?)))
            .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        if scenario.workloads.len() == 1 || slowdown <= self.ranking.max_slowdown {
            return None;
        }
        Some(format!(
            "the limit holds for the whole run, but {} takes {} longer than on the fastest fabric",
            workload_name(scenario, worst),
            percent(slowdown)
        ))
    }

    pub(super) fn job_slowdown(&self, job: usize) -> Option<f64> {
        Some(self.choice.trial.job_times_s[job]? / self.fastest.trial.job_times_s[job]? - 1.0)
    }

    /// Names the fabric whose price and wasted GPU time together are least, if that is another.
    fn waste_warning(&self) -> Option<String> {
        let in_all = |entry: &Entry| {
            Some(
                entry.candidate.inventory.network_cost?
                    + YEARS_IN_SERVICE * self.wasted_per_year(entry)?,
            )
        };
        let entries = self.ranking.entries.iter();
        let (better, _) = entries
            .filter_map(|entry| Some((entry, in_all(entry)?)))
            .min_by(|(_, a), (_, b)| a.total_cmp(b))?;
        let extra = better.candidate.outlay() - self.choice.candidate.outlay();
        let gain = self.wasted_per_year(self.choice)? - self.wasted_per_year(better)?;
        (extra > 0.0 && gain > 0.0).then(|| {
            format!(
                "{} costs {} more, and would pay for that with the GPU time that it saves in {} years",
                better.candidate.name,
                grouped(extra),
                significant(extra / gain, 2)
            )
        })
    }
}
