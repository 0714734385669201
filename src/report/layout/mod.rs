//! The answer of `layout` as text, JSON and a page.

mod megatron;

use super::figure::{Axis, Bar, Figure, Span, Unit, bars, strips};
use super::html::{Page, Section, table};
use super::training::Figures;
use super::words::{cluster_phrase, counted};
use crate::scenario::{Parallelism, Recompute, Training};
use crate::study::layout::{Candidate, Found, Search, Shortlist};
use crate::study::level::Fidelity;
use crate::transformer::Memory;
use crate::units::{Bytes, Duration, Share};
use megatron::Flags;
use serde_json::{Map, Value, json};

const HEADER: [&str; 11] = [
    "",
    "parallelism",
    "micro-batch",
    "ZeRO",
    "recomputation",
    "step",
    "slower by",
    "network",
    "bubble",
    "memory",
    "",
];
/// The column at which a list of flags is wrapped.
const FLAGS_WIDTH: usize = 96;

pub(crate) struct Answer<'a> {
    pub(crate) search: &'a Search,
    pub(crate) shortlist: &'a Shortlist,
    pub(crate) found: &'a Found,
}

/// The part of a step that waits for transfers, on scale-up links and on the fabric.
fn network_s(figures: &Figures) -> f64 {
    (figures.exposed_s.0.iter().sum::<f64>() - figures.bubble_s).max(0.0)
}

fn recomputation(layout: &Training) -> String {
    let modules = layout.recompute_modules.iter().map(ToString::to_string);
    let what = match layout.recompute {
        Recompute::None => return "none".to_owned(),
        Recompute::Selective => Vec::from_iter(modules).join(" "),
        other => other.to_string(),
    };
    match layout.recompute_share {
        Share::WHOLE => what,
        share => format!("{what} in {share} of layers"),
    }
}

fn memory_parts(memory: Memory) -> String {
    format!(
        "{} of weights, {} of gradients, {} of optimizer state and {} of activations",
        Bytes::readable(memory.weights),
        Bytes::readable(memory.gradients),
        Bytes::readable(memory.optimizer),
        Bytes::readable(memory.activations)
    )
}

impl Answer<'_> {
    fn choice(&self) -> Option<&Candidate> {
        self.found.candidates.first()
    }

    fn figures(&self, candidate: &Candidate) -> Figures {
        let Candidate {
            scenario,
            estimate,
            timing,
            ..
        } = candidate;
        Figures::new(scenario, self.search.job, estimate, *timing).expect("the workload trains")
    }

    /// The candidates by their places, and then the scenario's own layout.
    fn named(&self) -> impl Iterator<Item = (String, &Candidate)> {
        let places = (1..).map(|place: u32| place.to_string());
        let given = self.found.given.iter().map(|own| ("given".to_owned(), own));
        places.zip(&self.found.candidates).chain(given)
    }

    pub(crate) fn fidelity(&self) -> Fidelity {
        Fidelity::of_all(self.found.candidates.iter().map(|own| &own.fidelity))
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let of_choice = self.choice().into_iter().flat_map(|own| &own.warnings);
        let all = self.search.warnings.iter().chain(of_choice);
        all.chain(&self.found.failures).cloned().collect()
    }

    /// Such as `tp 4 × dp 32 × pp 4, 5 virtual stages`.
    fn degrees(&self, layout: &Training) -> String {
        let factor = |&kind: &Parallelism| {
            let degree = layout.degree(kind, self.search.gpus());
            (degree > 1 || kind == Parallelism::Dp).then(|| format!("{kind} {degree}"))
        };
        let mut parts = vec![Vec::from_iter(layout.order.iter().filter_map(factor)).join(" × ")];
        if layout.virtual_stages > 1 {
            parts.push(counted(layout.virtual_stages, "virtual stage"));
        }
        if layout.ep > 1 {
            parts.push(format!("ep {}", layout.ep));
        }
        if layout.expert_tp() != layout.tp {
            parts.push(format!("expert_tp {}", layout.expert_tp()));
        }
        parts.join(", ")
    }

    fn memory_limit(&self) -> String {
        format!(
            "A layout may use {} of a GPU's {}, which leaves {} for libraries and fragmentation",
            Bytes::readable(self.search.usable_bytes()),
            Bytes::readable(self.search.gpu_bytes),
            self.search.margin
        )
    }

    /// Why nothing fits, if nothing does.
    pub(crate) fn obstacle(&self) -> Option<String> {
        if self.choice().is_some() {
            return None;
        }
        let search = self.search;
        let (layout, memory) = &self.shortlist.leanest;
        let state = memory.total() - memory.activations;
        let mut remedies = Vec::new();
        if !search.fixed.0.is_empty() {
            remedies.push(format!("--free {}", search.fixed.0.join(",")));
        }
        if memory.total() <= search.gpu_bytes {
            remedies.push("a smaller --memory-margin".to_owned());
        }
        if state < search.usable_bytes() {
            remedies.push("a shorter sequence".to_owned());
        }
        // The state shrinks in proportion to the GPUs at best.
        let least_gpus = (f64::from(search.gpus()) * state / search.usable_bytes()).ceil();
        remedies.push(match state > search.usable_bytes() {
            true => format!("at least {}", counted(least_gpus, "GPU")),
            false => "more GPUs".to_owned(),
        });
        Some(format!(
            "No layout fits in memory on {}. {}.\n\
             The smallest needs {}: {}. It has {}, ZeRO-{} and recomputation {}.\n\
             Try {}.",
            counted(search.gpus(), "GPU"),
            self.memory_limit(),
            Bytes::readable(memory.total()),
            memory_parts(*memory),
            self.degrees(layout),
            layout.zero,
            recomputation(layout),
            remedies.join(", or ")
        ))
    }

    fn headline(&self, choice: &Candidate) -> String {
        let figures = self.figures(choice);
        let mfu = figures
            .mfu
            .map(|mfu| format!(" at an MFU of {}", Share(mfu)));
        let mut text = format!(
            "The fastest layout that fits is {}. A step takes {}{}, and the network costs {} of it.",
            self.degrees(&choice.layout),
            Duration::readable(figures.step_s),
            mfu.unwrap_or_default(),
            Share(network_s(&figures) / figures.step_s)
        );
        if let Some(given) = &self.found.given {
            let step = Duration::readable(given.timing.step_s);
            text += &format!("\nWith the scenario's own layout a step takes {step}.");
        }
        text
    }

    fn method(&self) -> String {
        let mut text = format!(
            "The closed form ranked {} for {}, and the simulation tried {}.\n{}.",
            counted(self.shortlist.searched as f64, "layout"),
            counted(self.search.gpus(), "GPU"),
            self.found
                .candidates
                .iter()
                .filter(|own| own.is_simulated)
                .count(),
            self.memory_limit()
        );
        if !self.search.fixed.0.is_empty() {
            let keys = self.search.fixed.0.join(", ");
            text += &format!("\nThe scenario sets {keys}; --free all searches those too.");
        }
        text
    }

    fn rows(&self, choice: &Candidate) -> Vec<Vec<String>> {
        let row = |(name, candidate): (String, &Candidate)| {
            let layout = &candidate.layout;
            let figures = self.figures(candidate);
            let share = |time_s: f64| format!("{:.1}%", 100.0 * time_s / figures.step_s);
            let slower = figures.step_s / choice.timing.step_s - 1.0;
            vec![
                name,
                self.degrees(layout),
                layout.micro_batch.to_string(),
                match layout.shard_group {
                    Some(group) if layout.zero > 0 => format!("{} in {group}", layout.zero),
                    _ => layout.zero.to_string(),
                },
                recomputation(layout),
                Duration::readable(figures.step_s),
                format!("{:.1}%", 100.0 * slower),
                share(network_s(&figures)),
                share(figures.bubble_s),
                Bytes::readable(figures.memory_bytes),
                if candidate.is_simulated {
                    ""
                } else {
                    "by formula"
                }
                .to_owned(),
            ]
        };
        self.named().map(row).collect()
    }

    fn flags(&self, choice: &Candidate) -> String {
        let Flags { flags, missing } = Flags::of(&choice.layout, self.search.gpus());
        let mut lines: Vec<String> = Vec::new();
        for flag in flags {
            match lines.last_mut() {
                Some(line) if line.len() + flag.len() < FLAGS_WIDTH => *line += &format!(" {flag}"),
                _ => lines.push(flag),
            }
        }
        let mut text = lines.join(" \\\n") + "\n";
        if choice.layout.zero > 1 {
            text += "# Megatron-FSDP needs CUDA_DEVICE_MAX_CONNECTIONS to be unset, or above 1.\n";
        }
        if !missing.is_empty() {
            text += &format!(
                "# Megatron-LM has no flag for {}.\n",
                missing.join(", or for ")
            );
        }
        text
    }

    pub(crate) fn text(&self) -> String {
        let Some(choice) = self.choice() else {
            return self.obstacle().unwrap_or_default() + "\n";
        };
        let indented =
            |text: &str| String::from_iter(text.lines().map(|line| format!("  {line}\n")));
        format!(
            "{}\n\n{}\nAs keys of the workload:\n{}\nAs Megatron-LM's flags:\n{}\n{}\n",
            self.headline(choice),
            table::plain(&HEADER, &self.rows(choice)),
            indented(&choice.settings.to_string()),
            indented(&self.flags(choice)),
            self.method()
        )
    }

    fn candidate_json(&self, candidate: &Candidate) -> Value {
        let table = match self.search.job {
            0 => "workload".to_owned(),
            job => format!("workload.{job}"),
        };
        let setting = |(key, value)| (format!("{table}.{key}"), json!(value));
        let figures = self.figures(candidate);
        let Flags { flags, missing } = Flags::of(&candidate.layout, self.search.gpus());
        json!({
            "name": self.degrees(&candidate.layout),
            "settings": Map::from_iter(candidate.settings.iter().map(setting)),
            "step_s": figures.step_s,
            "simulated": candidate.is_simulated,
            "estimated_step_s": candidate.estimate.timing.step_s,
            "network_s": network_s(&figures),
            "memory_bytes": figures.memory_bytes,
            "megatron_flags": flags.join(" "),
            "not_in_megatron": missing,
            "training": figures,
        })
    }

    pub(crate) fn json(&self) -> Value {
        let as_json = |candidate| self.candidate_json(candidate);
        json!({
            "choice": self.choice().map(as_json),
            "candidates": Vec::from_iter(self.found.candidates.iter().map(as_json)),
            "given": self.found.given.as_ref().map(as_json),
            "reason": self.obstacle(),
            "fixed": self.search.fixed.0,
            "searched": self.shortlist.searched,
            "memory_margin": self.search.margin.0,
            "memory_limit_bytes": self.search.usable_bytes(),
            "least_memory_bytes": self.shortlist.leanest.1.total(),
        })
    }

    fn labels(&self) -> Vec<String> {
        let label = |(name, own): (String, &Candidate)| {
            let degrees = self.degrees(&own.layout);
            format!("{name}: {}", degrees.split(',').next().unwrap_or_default())
        };
        self.named().map(label).collect()
    }

    fn steps_figure(&self) -> Figure {
        let mut kinds: Vec<String> = Vec::new();
        let mut spans = Vec::new();
        for (row, (_, candidate)) in self.named().enumerate() {
            let mut start = 0.0;
            for (name, time_s) in self.figures(candidate).parts() {
                let known = kinds.iter().position(|kind| *kind == name);
                let kind = known.unwrap_or(kinds.len());
                kinds.extend(known.is_none().then_some(name));
                let end = start + time_s;
                spans.push(Span {
                    row,
                    start,
                    end,
                    kind,
                });
                start = end;
            }
        }
        let kinds = Vec::from_iter(kinds.iter().map(String::as_str));
        let axis = Axis::linear("time", Unit::Seconds);
        strips(
            "Where each layout's step goes",
            axis,
            self.labels(),
            &kinds,
            &spans,
        )
    }

    fn memory_figure(&self) -> Figure {
        let needs = self.named().map(|(_, own)| own.estimate.memory.total());
        let rows = self.labels().into_iter().zip(needs);
        let mut rows = Vec::from_iter(rows.map(|(label, bytes)| Bar::new(label, bytes)));
        rows.push(Bar {
            colour: super::figure::Colour::nth(1),
            ..Bar::new("the limit", self.search.usable_bytes())
        });
        bars(
            "Memory of the fullest GPU",
            Axis::linear("memory", Unit::Bytes),
            &rows,
        )
    }

    pub(crate) fn page(&self) -> Page {
        let title = format!(
            "Parallel layouts on {}",
            cluster_phrase(&self.search.scenario)
        );
        let Some(choice) = self.choice() else {
            return Page::new(title, self.obstacle().unwrap_or_default());
        };
        let legend = "The network's share is the time during which the busiest GPU waits for transfers, on \
             scale-up links or on the fabric.";
        let layouts = Section::new("The fastest layouts")
            .table(&HEADER, self.rows(choice))
            .text(legend)
            .figure(&self.steps_figure());
        let settings = Section::new("How to set the fastest layout")
            .text("As keys of the workload:")
            .code(choice.settings.to_string())
            .text("As Megatron-LM's flags:")
            .code(self.flags(choice));
        let memory = Section::new("Memory")
            .text(format!(
                "The choice holds {}.",
                memory_parts(choice.estimate.memory)
            ))
            .figure(&self.memory_figure());
        Page::new(title, self.headline(choice)).sections([
            layouts,
            settings,
            memory,
            Section::new("The search").text(self.method()),
            super::fidelity::section(&self.fidelity()),
            Section::scenario("The scenario with the fastest layout", &choice.scenario),
        ])
    }
}
