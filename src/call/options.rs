//! Each command's options, named as the command line's flags are, and the request that they make.

use super::{at_least_one, local_runner};
use crate::command::documents::Destination;
use crate::command::input::Input;
use crate::command::{
    accept, bench, calibrate, compare, design, explain, import, plan, run, sweep,
};
use crate::error::{Error, Result};
use crate::import::cluster::{self, GPUS, MAX_PER_NODE};
use crate::load::{Draft, serde_error};
use crate::scenario::Network;
use crate::units::{Bytes, Duration, Rate, Ratio, Share};
use serde::{Deserialize, de::DeserializeOwned};
use std::num::{NonZeroU8, NonZeroU32};
use std::path::PathBuf;
use toml::Table;

const PAGE: Option<Destination> = Some(Destination::Memory);

pub(super) fn parse<T: DeserializeOwned>(options: Table) -> Result<T> {
    serde_path_to_error::deserialize(options).map_err(|error| serde_error::explain(&error))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Run {
    links: bool,
    html: bool,
    timeline: bool,
    tables: bool,
    sample: Option<Duration>,
    views: Vec<run::View>,
}

impl Run {
    pub(super) fn request(self, scenario: Draft) -> run::Request {
        run::Request {
            scenario,
            lists_all_links: self.links,
            page: self.html.then_some(Destination::Memory),
            timeline: self.timeline.then_some(Destination::Memory),
            tables: self.tables.then_some(Destination::Memory),
            sample_interval: self.sample,
            views: self.views,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bench {
    min_bytes: Option<Bytes>,
    max_bytes: Option<Bytes>,
    step_factor: Option<u64>,
    step_bytes: Option<Bytes>,
    gpus_per_thread: Option<NonZeroU32>,
}

impl Bench {
    pub(super) fn request(self, scenario: Draft) -> Result<bench::Request> {
        let step = match (self.step_factor, self.step_bytes) {
            (None, None) => bench::Step::Multiply(2),
            (Some(factor @ 2..), None) => bench::Step::Multiply(factor),
            (None, Some(bytes)) => bench::Step::Add(bytes),
            _ => {
                let message = "give a step_factor of 2 or more, or step_bytes, but not both";
                return Err(Error::input(message));
            }
        };
        Ok(bench::Request {
            scenario,
            first_size: self.min_bytes,
            last_size: self.max_bytes,
            step,
            gpus_per_thread: self.gpus_per_thread.map(NonZeroU32::get),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Explain {
    map: bool,
}

impl Explain {
    pub(super) fn request(self, scenario: Draft) -> explain::Request {
        explain::Request {
            scenario,
            page: PAGE,
            draws_map: self.map,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Compare {
    names: Option<[String; 2]>,
}

impl Compare {
    pub(super) fn request(self, [a, b]: [Draft; 2]) -> compare::Request {
        let [a, b] = match self.names {
            Some([first, second]) => [
                compare::Side::named(a, first),
                compare::Side::named(b, second),
            ],
            None => [a, b].map(compare::Side::new),
        };
        compare::Request { a, b, page: PAGE }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sweep {
    /// Dotted keys with their values, beside those of the scenario's `[sweep]`.
    grid: Table,
    jobs: Option<NonZeroU8>,
}

impl Sweep {
    pub(super) fn request(
        self,
        mut scenario: Draft,
        folder: Option<PathBuf>,
    ) -> Result<sweep::Request> {
        for (key, values) in self.grid {
            scenario.sweep(&key, values)?;
        }
        Ok(sweep::Request {
            scenario,
            folder,
            runner: local_runner(self.jobs),
            page: PAGE,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Design {
    max_slowdown: Option<Share>,
    jobs: Option<NonZeroU8>,
}

impl Design {
    pub(super) fn request(self, scenario: Draft, folder: Option<PathBuf>) -> design::Request {
        design::Request {
            scenario,
            max_slowdown: self.max_slowdown,
            folder,
            runner: local_runner(self.jobs),
            page: PAGE,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plan {
    max_overhead: Option<Share>,
    step_time: Option<Duration>,
    max_slowdown: Option<Share>,
    vary: Option<String>,
}

impl Plan {
    pub(super) fn request(self, scenario: Draft) -> Result<plan::Request> {
        let limit = match (self.max_overhead, self.step_time, self.max_slowdown) {
            (Some(share), None, None) => plan::Limit::Overhead(share),
            (None, Some(time), None) => plan::Limit::StepTime(time),
            (None, None, Some(share)) => plan::Limit::Slowdown(share),
            _ => {
                let message = "give exactly one of max_overhead, step_time and max_slowdown";
                return Err(Error::input(message));
            }
        };
        Ok(plan::Request {
            scenario,
            limit,
            varied_key: self.vary,
            page: PAGE,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Accept {
    tolerance: Option<Share>,
    min_size: Option<Bytes>,
    #[serde(default)]
    size_from_log: bool,
}

impl Accept {
    pub(super) fn request(self, scenario: Draft, logs: Vec<Input>) -> Result<accept::Request> {
        Ok(accept::Request {
            scenario,
            logs,
            tolerance: self.tolerance.map(accept::Tolerance::new).transpose()?,
            min_size: self.min_size.unwrap_or(accept::DEFAULT_MIN_SIZE),
            size_from_log: self.size_from_log,
            page: PAGE,
        })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Calibrate {
    step_time: Option<Duration>,
}

impl Calibrate {
    pub(super) fn request(self, scenario: Draft, logs: Vec<Input>) -> Result<calibrate::Request> {
        let measured = match self.step_time {
            None => calibrate::Measured::Logs(at_least_one(logs)?),
            Some(time) if logs.is_empty() => calibrate::Measured::Step(time),
            Some(_) => return Err(Error::input("give logs or a step_time, but not both")),
        };
        Ok(calibrate::Request { scenario, measured })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Import {
    gpu: Option<String>,
    nodes: Option<NonZeroU32>,
    gpus: Option<u32>,
    nics: Option<u32>,
    hca: Vec<String>,
    nic_bandwidth: Option<Rate>,
    network: Option<String>,
    oversubscription: Option<Ratio>,
}

impl Import {
    pub(super) fn request(self, files: Vec<Input>) -> Result<import::Request> {
        let gpu_names: Vec<&str> = GPUS.iter().map(|gpu| gpu.preset).collect();
        let gpu = one_of("gpu", self.gpu, &gpu_names)?;
        let network = one_of("network", self.network, Network::WORDS)?;
        let options = cluster::Options {
            gpu: gpu.map(|index| &GPUS[index]),
            nodes: self.nodes.map(u32::from),
            gpus: per_node("gpus", self.gpus)?,
            nics: per_node("nics", self.nics)?,
            adapters: self.hca,
            nic_bandwidth: self.nic_bandwidth,
            network: network.map(|index| Network::WORDS[index].to_owned()),
            oversubscription: self.oversubscription,
        };
        Ok(import::Request { files, options })
    }
}

/// The index of the name, if one is given.
fn one_of(option: &str, name: Option<String>, names: &[&str]) -> Result<Option<usize>> {
    let Some(name) = name else { return Ok(None) };
    match names
        .iter()
        .position(|known| known.eq_ignore_ascii_case(&name))
    {
        Some(index) => Ok(Some(index)),
        None => {
            let message = format!("got `{name}`; write one of {}", names.join(", "));
            Err(Error::setting(option, message))
        }
    }
}

fn per_node(option: &str, count: Option<u32>) -> Result<Option<usize>> {
    let count = count.map(|count| count as usize);
    if count.is_some_and(|count| !(1..=MAX_PER_NODE).contains(&count)) {
        let message = format!("write a count from 1 to {MAX_PER_NODE}");
        return Err(Error::setting(option, message));
    }
    Ok(count)
}
