//! A training framework's launch script or configuration, as a scenario.

mod arguments;
mod megatron;
mod shell;
mod torchtitan;

use super::Source;
use super::cluster::{GPUS, Imported, Options};
use crate::error::{Error, Result};
use crate::scenario::Training;
use toml::{Table, Value};

const USUAL_GPU: &str = "h100";
/// These keys are written even where they have their defaults, so that `layout` keeps them.
const ALWAYS_WRITTEN: [&str; 6] = ["kind", "tp", "pp", "micro_batch", "zero", "overlap"];

/// A job as a framework would run it.
struct Job {
    framework: &'static str,
    training: Training,
    nodes: u32,
    gpus_per_node: u32,
    /// Each note is both a warning and a comment in the scenario.
    notes: Vec<String>,
}

/// The counts of nodes and of GPUs in each, as far as a file gives them.
#[derive(Default)]
struct Size {
    nodes: Option<u32>,
    gpus_per_node: Option<u32>,
}

impl Size {
    /// The user's options overrule the file. Without a count of nodes, the job has the fewest that
    /// hold a multiple of `replica_gpus`.
    fn settle(self, options: &Options, replica_gpus: u64, notes: &mut Vec<String>) -> [u32; 2] {
        let given = options.gpus.map(|gpus| gpus as u32).or(self.gpus_per_node);
        let gpus_per_node = given.unwrap_or_else(|| {
            let usual = if options.gpu.is_some_and(|gpu| gpu.is_rack_scale()) {
                4
            } else {
                8
            };
            notes.push(format!("assumed: {usual} GPUs in a node; --gpus sets that"));
            usual
        });
        let holds_replicas = |nodes: &u32| {
            (u64::from(*nodes) * u64::from(gpus_per_node)).is_multiple_of(replica_gpus)
        };
        if let Some(nodes) = options.nodes.or(self.nodes.filter(holds_replicas)) {
            return [nodes, gpus_per_node];
        }
        let fewest = (1..1 << 20).find(holds_replicas).unwrap_or(1);
        let reason = match self.nodes {
            Some(nodes) => format!("the file's {nodes} cannot hold its layout"),
            None => "the file does not say".to_owned(),
        };
        notes.push(format!(
            "assumed: fabric.nodes = {fewest}, since {reason}; --nodes sets that"
        ));
        [fewest, gpus_per_node]
    }
}

pub(crate) fn is_job(source: &Source) -> bool {
    torchtitan::is_config(source) || megatron::is_script(source)
}

pub(crate) fn import(source: &Source, options: &Options) -> Result<Imported> {
    let unused = [
        ("--nics", options.nics.is_some()),
        ("--hca", !options.adapters.is_empty()),
    ];
    if let Some((flag, _)) = unused.iter().find(|(_, is_given)| *is_given) {
        let message = format!("{flag} does not apply to a training job; leave it out");
        return Err(Error::input(message));
    }
    let mut job = match torchtitan::is_config(source) {
        true => torchtitan::read(source, options)?,
        false => megatron::read(source, options)?,
    };
    let mut tables = cluster(&mut job, options);
    tables.insert("workload".to_owned(), workload(&job.training).into());
    let comments = job
        .notes
        .iter()
        .map(|note| note.replace(char::is_control, " "));
    let comments: String = comments.map(|note| format!("# Note: {note}.\n")).collect();
    job.notes.extend(source.encoding_warning.clone());
    Ok(Imported {
        scenario: format!(
            "# Imported from a job of {}.\n{comments}{tables}",
            job.framework
        ),
        warnings: job.notes,
    })
}

/// No framework's file names the hardware, so that comes from the options.
fn cluster(job: &mut Job, options: &Options) -> Table {
    let gpu = options.gpu.unwrap_or_else(|| {
        let note = format!("assumed: {USUAL_GPU} GPUs; --gpu sets that");
        job.notes.push(note);
        let usual = GPUS.iter().find(|gpu| gpu.preset == USUAL_GPU);
        usual.expect("the usual GPU is listed")
    });
    let network = options.network.as_deref().unwrap_or_else(|| {
        let note =
            "assumed: InfiniBand rails with a NIC for each GPU; --network sets the transport";
        job.notes.extend((job.nodes > 1).then(|| note.to_owned()));
        "infiniband"
    });
    let mut node = Table::from_iter([("gpus".to_owned(), job.gpus_per_node.into())]);
    if let Some(rate) = options.nic_bandwidth {
        node.insert("nic_bandwidth".to_owned(), rate.spelling().into());
    }
    let mut fabric = toml::toml! { kind = "rail" };
    fabric.insert("nodes".to_owned(), job.nodes.into());
    if gpu.is_rack_scale() {
        let rack_nodes = (72 / job.gpus_per_node).clamp(1, job.nodes);
        fabric.insert("scale_up_nodes".to_owned(), rack_nodes.into());
        let note = format!("assumed: NVLink joins racks of {rack_nodes} nodes");
        job.notes.push(note);
    }
    if let Some(ratio) = options.oversubscription {
        fabric.insert("oversubscription".to_owned(), ratio.0.into());
    }
    Table::from_iter([
        ("include".to_owned(), vec![gpu.preset, network].into()),
        ("node".to_owned(), node.into()),
        ("fabric".to_owned(), fabric.into()),
    ])
}

fn workload(training: &Training) -> Table {
    let usual = Training::default().to_table();
    let mut table = training.to_table();
    table.retain(|key, value: &mut Value| {
        ALWAYS_WRITTEN.contains(&key) || usual.get(key) != Some(value)
    });
    table
}

/// `count` sizes that differ by at most one, the larger first, and add up to `total`.
fn spread(total: u32, count: u32) -> Vec<u32> {
    let size = |index| total / count + u32::from(index < total % count);
    (0..count).map(size).collect()
}
