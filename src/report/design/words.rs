//! A design's choice, its reason and its warnings, in sentences.

use super::Answer;
use crate::report::words::{counted, grouped, workload_name};
use crate::study::design::{Entry, LEAST_LEAD, Rule, Stressed, goes_by_steps};
use crate::units::{Duration, Share, significant};

/// A setback, or under total cost a single job, earns a warning if it is this much slower.
const NOTABLE_SLOWDOWN: f64 = 0.05;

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
        let outlay = self.outlay(candidate.outlay());
        let network = match self.has_prices() {
            true => format!("a network cost of {outlay}"),
            false => format!("{outlay} in use"),
        };
        let choice = format!(
            "Choose {}: {}, {network}, and a {} of {}.",
            candidate.name,
            counted(candidate.inventory.switches, "switch"),
            self.time_name(),
            Duration::readable(trial.time_s)
        );
        let reason = match self.ranking.rule {
            Rule::TotalCost => self.against_next_best(),
            Rule::MaxSlowdown(_) => self.against_cheaper(),
        };
        [choice, format!("{}; {reason}.", self.against_fastest())]
    }

    fn against_fastest(&self) -> String {
        let saving = self.fastest.candidate.outlay() - self.choice.candidate.outlay();
        let slowdown = percent(self.ranking.slowdown(self.choice));
        let name = &self.fastest.candidate.name;
        if self.choice.is(self.fastest) {
            "No simulated fabric is faster".to_owned()
        } else if saving > 0.0 {
            let saving = self.outlay(saving);
            format!("It saves {saving} against the fastest ({name}) and takes {slowdown} longer")
        } else {
            format!("It takes {slowdown} longer than the fastest ({name})")
        }
    }

    fn against_cheaper(&self) -> String {
        let entries = self.ranking.entries.iter();
        let cheaper =
            entries.filter(|entry| entry.candidate.outlay() < self.choice.candidate.outlay());
        match cheaper
            .map(|entry| self.ranking.slowdown(entry))
            .reduce(f64::min)
        {
            Some(slowdown) => format!(
                "every cheaper fabric takes at least {} longer than the fastest",
                percent(slowdown)
            ),
            None => "none is cheaper".to_owned(),
        }
    }

    fn against_next_best(&self) -> String {
        let total = |entry| self.ranking.total_cost(entry).unwrap_or(0.0);
        let years = counted(self.ranking.tariff.years, "year");
        let mut phrase = format!(
            "its total cost over {years} is {}",
            grouped(total(self.choice))
        );
        let others = self.hardware.iter().filter(|entry| !entry.is(self.choice));
        if let Some(next) = others.map(|entry| total(entry)).reduce(f64::min) {
            let extra = grouped((next - total(self.choice)).round());
            phrase += &format!(", and any other fabric costs at least {extra} more");
        }
        phrase
    }

    pub(super) fn method(&self) -> String {
        let fabrics = counted(self.ranking.entries.len() as f64, "candidate");
        let mut text = match self.ranking.rule {
            Rule::TotalCost => format!(
                "The choice has the least total cost of {fabrics}: the network, its power, and \
                 the GPU time that it wastes compared with the fastest fabric"
            ),
            Rule::MaxSlowdown(limit) => format!(
                "The choice is the cheapest of {fabrics} within {} of the fastest",
                Share(limit)
            ),
        };
        let bounded = self.ranking.entries.len() - self.ranking.simulated().count();
        if bounded > 0 {
            text += &format!("; lower bounds ruled out {bounded} of them without a simulation");
        }
        if !self.design.skipped.is_empty() {
            text += &format!(
                "; {} more cannot be built or fail the jobs",
                self.design.skipped.len()
            );
        }
        let confirmation = match &self.design.confirmation {
            Some(finer) => format!(
                "A check at the finer {} level gives {} for the chosen fabric, and {} for the fastest.",
                finer.level,
                Duration::readable(finer.time_s),
                Duration::readable(finer.fastest_s)
            ),
            None => "No finer level has checked the chosen fabric.".to_owned(),
        };
        format!("{text}.\n{confirmation}")
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.design.warnings.clone();
        warnings.extend(self.price_warning());
        warnings.extend(self.choice.trial.warnings.iter().cloned());
        warnings.extend(self.fidelity().caveats);
        warnings.extend(self.close_call_warning());
        warnings.extend(self.level_warning());
        warnings.extend(self.job_warning());
        warnings.extend(self.waste_warning());
        warnings.extend(self.setback_warning());
        warnings.extend(self.fragility_warning());
        crate::report::html::distinct(&warnings)
    }

    fn price_warning(&self) -> Option<String> {
        let cost = &self.design.chosen.cost;
        let warning = match (cost.switch, &cost.cable) {
            _ if !self.has_prices() => {
                "[cost] has no prices, so fabrics are ranked by their switch ports"
            }
            _ if cost.kilowatt_hour.is_some()
                && self.choice.candidate.inventory.network_watts.is_none() =>
            {
                "[power] gives no power for any part, so cost.kilowatt_hour has no effect"
            }
            (None, _) => "cost.switch is not set, so switches count as free",
            (_, None) => "cost.cable is not set, so cables count as free",
            _ => return None,
        };
        Some(warning.to_owned())
    }

    fn close_call_warning(&self) -> Option<String> {
        let (name, draws) = self.design.close_call.as_ref()?;
        Some(format!(
            "{name} is too close to call with {}; more --repeats may change the choice",
            counted(*draws as f64, "draw")
        ))
    }

    fn level_warning(&self) -> Option<String> {
        let finer = self.design.confirmation.as_ref()?;
        let slowdown = finer.time_s / finer.fastest_s - 1.0;
        self.prefers(self.fastest, slowdown).then(|| {
            format!(
                "at the {0} level the chosen fabric takes {1} longer than the fastest, which \
                 would change the choice; search again with --level {0}",
                finer.level,
                percent(slowdown)
            )
        })
    }

    /// Whether the rule would prefer a rival, if the choice took this share longer than that.
    fn prefers(&self, rival: &Entry, slowdown: f64) -> bool {
        let ranking = self.ranking;
        let total_at = |entry: &Entry, factor: f64| {
            ranking.total_at(&entry.candidate, rival.trial.time_s * factor)
        };
        match ranking.rule {
            _ if rival.is(self.choice) => false,
            Rule::MaxSlowdown(limit) => slowdown > limit,
            Rule::TotalCost => {
                total_at(rival, 1.0 + LEAST_LEAD) < total_at(self.choice, 1.0 + slowdown)
            }
        }
    }

    /// Names the first setback that costs the choice much time.
    fn fragility_warning(&self) -> Option<String> {
        self.design.stressed[0].setbacks.iter().find_map(|setback| {
            let (_, slowdown) = setback.outcome.as_ref().ok()?;
            (*slowdown > NOTABLE_SLOWDOWN).then(|| {
                format!(
                    "with {} the chosen fabric takes {} longer; if that is usual on your cluster, \
                     add it to the scenario and search again",
                    setback.kind,
                    percent(*slowdown)
                )
            })
        })
    }

    /// Names the first rival that is the better buy if placement or a link is worse than planned.
    fn setback_warning(&self) -> Option<String> {
        let (own, rivals) = self.design.stressed.split_first()?;
        let against = |rival: &Stressed| {
            let entry = self
                .hardware
                .iter()
                .find(|entry| entry.candidate.name == rival.name)?;
            rival.setbacks.iter().find_map(|its| {
                let ours = own.setbacks.iter().find(|ours| ours.kind == its.kind)?;
                let (its_s, _) = its.outcome.as_ref().ok()?;
                let ours_s = ours
                    .outcome
                    .as_ref()
                    .map_or(f64::INFINITY, |outcome| outcome.0);
                self.prefers(entry, ours_s / its_s - 1.0).then(|| {
                    format!(
                        "with {}, {} is a better buy than the chosen fabric",
                        its.kind, rival.name
                    )
                })
            })
        };
        rivals.iter().find_map(against)
    }

    /// The run ends with its longest job, which can hide what a shorter one loses.
    fn job_warning(&self) -> Option<String> {
        let scenario = &self.design.chosen;
        let (worst, slowdown) = (0..scenario.workloads.len())
            .filter(|&job| !scenario.workloads[job].background)
            .filter_map(|job| Some((job, self.job_slowdown(job)?)))
            .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        let limit = match self.ranking.rule {
            Rule::MaxSlowdown(limit) => limit,
            Rule::TotalCost => NOTABLE_SLOWDOWN + self.ranking.slowdown(self.choice),
        };
        if scenario.workloads.len() == 1 || slowdown <= limit {
            return None;
        }
        Some(format!(
            "the choice is based on the time of the whole run, but {} takes {} longer than on the \
             fastest fabric",
            workload_name(scenario, worst),
            percent(slowdown)
        ))
    }

    pub(super) fn job_slowdown(&self, job: usize) -> Option<f64> {
        Some(self.choice.trial.job_times_s[job]? / self.fastest.trial.job_times_s[job]? - 1.0)
    }

    /// Under a limit on the slowdown, names the fabric with the least total cost if that is another.
    fn waste_warning(&self) -> Option<String> {
        let ranking = self.ranking;
        let totals = ranking
            .simulated()
            .filter_map(|entry| Some((entry, ranking.total_cost(entry)?)));
        let (better, _) = totals.min_by(|(_, a), (_, b)| a.total_cmp(b))?;
        let extra = better.candidate.outlay() - self.choice.candidate.outlay();
        let gain = ranking.wasted_per_year(self.choice)? - ranking.wasted_per_year(better)?;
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
