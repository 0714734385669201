//! Makes a scenario run what a log's table ran: the same collective on the same GPUs.
//!
//! An error here is a message that says why the two do not match, and what to change.

use super::trial::Ranks;
use crate::import::nccl_log::Table;
use crate::import::ranges;
use crate::scenario::{
    Collective, FabricKind, Indices, Metric, Op, Placement, Scenario, Work, Workload, WorkloadKind,
};
use std::collections::{BTreeSet, HashMap};

/// The most ranks that are tried when a log does not say how many ran.
const MOST_RANKS: u32 = 1 << 16;

/// The scenario for a table of `file` that ran one of `ops`. Assumptions are added to `notes`.
pub(super) fn scenario_for(
    scenario: &Scenario,
    table: &Table,
    ops: &[Op],
    file: &str,
    rule: Ranks,
    notes: &mut Vec<String>,
) -> Result<Scenario, String> {
    let op = choose_op(scenario, ops, file)?;
    let mut scenario = with_op(scenario, op);
    check_one_group(table)?;
    let logged = LoggedJob::read(&scenario, table, notes)?;
    if let Ranks::FromLog { most_gpus } = rule {
        logged.resize(&mut scenario, most_gpus, notes)?;
    }

    let own_ranks = scenario.workloads[0].rank_count(&scenario);
    let is_allowed = match rule {
        Ranks::Same | Ranks::FromLog { .. } => logged.ranks == own_ranks,
        Ranks::OrFewer => logged.ranks <= own_ranks,
    };
    if !is_allowed {
        return Err(format!(
            "the log has {} ranks, and the scenario has {own_ranks}; {}",
            logged.ranks,
            logged.advice(&scenario)
        ));
    }
    logged.place(&mut scenario, notes);
    logged.check_host_count(&scenario, notes)?;
    Ok(scenario)
}

/// The scenario's cluster with one collective: its own if its first workload is one.
pub(crate) fn without_other_jobs(mut scenario: Scenario) -> Scenario {
    scenario.workloads.truncate(1);
    scenario
        .workloads
        .retain(|first| first.collective().is_some());
    if scenario.workloads.is_empty() {
        let all_reduce = Workload::new(Work::Collective(Collective::default()));
        scenario.workloads.push(all_reduce);
    }
    scenario.workloads[0].background = false;
    scenario.stragglers.clear();
    scenario.reliability = None;
    scenario.metric = Metric::Time;
    scenario
}

/// The nodes of the first workload, if it is placed in order.
pub(crate) fn nodes_of(scenario: &Scenario) -> BTreeSet<u32> {
    let workload = &scenario.workloads[0];
    let per_node = scenario.node.gpus;
    if let Some(ranks) = &workload.ranks {
        ranks.0.iter().map(|rank| rank / per_node).collect()
    } else if let Some(nodes) = &workload.nodes {
        nodes.0.iter().copied().collect()
    } else {
        (0..workload.rank_count(scenario).div_ceil(per_node)).collect()
    }
}

/// Picks the only possible collective, or else the scenario's, or else the one in the file's name.
fn choose_op(scenario: &Scenario, ops: &[Op], file: &str) -> Result<Op, String> {
    if let [only] = ops {
        return Ok(*only);
    }
    let own = scenario.workloads[0].op();
    if ops.contains(&own) {
        return Ok(own);
    }
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let file_name = letters(file.rsplit('/').next().unwrap_or(file));
    if let Some(op) = ops
        .iter()
        .find(|op| file_name.contains(&letters(&op.to_string())))
    {
        return Ok(*op);
    }
    let flags: Vec<String> = ops.iter().map(|op| format!("--op {op}")).collect();
    Err(format!(
        "the log does not name its test; give {}",
        flags.join(" or ")
    ))
}

/// Makes the first workload this collective, on the same GPUs.
fn with_op(scenario: &Scenario, op: Op) -> Scenario {
    let own = &scenario.workloads[0];
    let mut scenario = scenario.clone();
    if own.kind() != WorkloadKind::Collective || own.op() != op {
        let mut workload = Workload::new(Work::Collective(Collective {
            op,
            ..Collective::default()
        }));
        workload.ranks = own.ranks.clone();
        workload.nodes = own.nodes.clone();
        workload.gpus = own.gpus;
        workload.placement = own.placement;
        scenario.workloads[0] = workload;
    }
    scenario
}

/// Refuses a table whose ranks did not all take part in one collective.
fn check_one_group(table: &Table) -> Result<(), String> {
    let message = if table.lacks_mpi {
        "several processes are rank 0, so each process ran the test by itself; build nccl-tests with MPI=1"
    } else if table.is_split {
        "the ranks ran as several groups; run the test without NCCL_TESTS_SPLIT"
    } else {
        return Ok(());
    };
    Err(message.to_owned())
}

/// What a table tells of the job that ran it.
struct LoggedJob {
    ranks: u32,
    /// How many hosts the log lists, if its list covers these ranks.
    host_count: Option<usize>,
    /// The scenario's nodes that have those hosts' names, if the job filled them.
    nodes: Option<Vec<usize>>,
}

impl LoggedJob {
    fn read(scenario: &Scenario, table: &Table, notes: &mut Vec<String>) -> Result<Self, String> {
        let ranks = count_ranks(scenario, table, notes)?;
        let mut job = Self {
            ranks,
            host_count: None,
            nodes: None,
        };
        if table.ranks() == Some(ranks)
            && let Some(hosts) = table.hosts()
        {
            job.host_count = Some(hosts.len());
            if hosts.len() as u32 * scenario.node.gpus == ranks {
                job.nodes = find_hosts(scenario, &hosts);
            }
        }
        Ok(job)
    }

    /// Puts the first workload on the first nodes, with as many GPUs of each as the log has.
    fn resize(
        &self,
        scenario: &mut Scenario,
        most_gpus: u32,
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        // Containers often share one host name.
        let listed = self.host_count.filter(|&hosts| hosts > 1);
        let hosts = listed.map_or(self.ranks.div_ceil(scenario.node.gpus), |hosts| {
            hosts as u32
        });
        let own_ranks = scenario.workloads[0].rank_count(scenario);
        if own_ranks == self.ranks && nodes_of(scenario).len() == hosts as usize {
            return Ok(());
        }
        let per_host = self.ranks.div_ceil(hosts);
        if per_host > scenario.node.gpus {
            notes.push(format!(
                "the log's hosts have {per_host} GPUs and the scenario's nodes have {}, so the \
                 scenario may not be this cluster",
                scenario.node.gpus
            ));
            scenario.node.gpus = per_host;
        }
        let per_node = scenario.node.gpus;
        if hosts.max(scenario.fabric.nodes).saturating_mul(per_node) > most_gpus {
            return Err(format!(
                "the log's cluster is past the server's limit of {most_gpus} GPUs; use the command line"
            ));
        }
        scenario.fabric.nodes = scenario.fabric.nodes.max(hosts);
        let gpus = (0..hosts).flat_map(|host| host * per_node..host * per_node + per_host);
        let workload = &mut scenario.workloads[0];
        workload.ranks = Some(Indices(gpus.take(self.ranks as usize).collect()));
        workload.nodes = None;
        workload.gpus = None;
        workload.placement = Placement::Packed;
        scenario.check().map_err(|error| {
            format!("the scenario's cluster cannot have the log's {hosts} hosts of {per_host} GPUs: {error}")
        })
    }

    /// Says how to give the scenario as many ranks as the log has.
    fn advice(&self, scenario: &Scenario) -> String {
        let ranks = self.ranks;
        let hosts = self.host_count.unwrap_or(0) as u32;
        let per_node = scenario.node.gpus;
        if let Some(nodes) = &self.nodes {
            format!(
                "add --set workload.nodes={} to run on the log's hosts",
                ranges(nodes)
            )
        } else if hosts > 1 && hosts * per_node != ranks && ranks.is_multiple_of(hosts) {
            format!(
                "its {hosts} hosts need --nodes {hosts} --set node.gpus={}",
                ranks / hosts
            )
        } else if !ranks.is_multiple_of(per_node) {
            format!("check node.gpus, or add --set workload.gpus={ranks}")
        } else if scenario.fabric.kind != FabricKind::Graph {
            format!("add --nodes {}", ranks / per_node)
        } else {
            format!(
                "set workload.nodes to the {} that ran the test",
                ranks / per_node
            )
        }
    }

    /// Moves the first workload to the log's hosts, or else cuts it down to the log's ranks.
    fn place(&self, scenario: &mut Scenario, notes: &mut Vec<String>) {
        let own_nodes: Vec<u32> = nodes_of(scenario).into_iter().collect();
        let own_ranks = scenario.workloads[0].rank_count(scenario);
        let per_node = scenario.node.gpus;
        let workload = &mut scenario.workloads[0];
        if let Some(listed) = &self.nodes {
            let nodes: Vec<u32> = listed.iter().map(|&node| node as u32).collect();
            if nodes != own_nodes {
                notes.push(format!(
                    "simulated on the hosts that the log lists, nodes {}",
                    ranges(listed)
                ));
                workload.ranks = None;
                workload.nodes = Some(Indices(nodes));
                workload.gpus = None;
                return;
            }
        }
        if self.ranks != own_ranks {
            notes.push(format!(
                "simulated on the first {} of the scenario's {own_ranks} GPUs, as in the log",
                self.ranks
            ));
            let gpus = own_nodes
                .iter()
                .flat_map(|node| node * per_node..(node + 1) * per_node);
            workload.ranks = Some(Indices(gpus.take(self.ranks as usize).collect()));
            workload.nodes = None;
            workload.gpus = None;
        }
    }

    fn check_host_count(&self, scenario: &Scenario, notes: &mut Vec<String>) -> Result<(), String> {
        let Some(hosts) = self.host_count else {
            return Ok(());
        };
        let nodes = nodes_of(scenario).len();
        if hosts == 1 && nodes > 1 {
            // Containers often share one host name.
            notes.push(format!(
                "the log names one host, and the scenario has {nodes} nodes"
            ));
        } else if hosts != nodes {
            return Err(format!(
                "the log has its {} ranks on {hosts} hosts, and the scenario on {nodes}; set \
                 fabric.nodes, and node.gpus or workload.ranks, to match",
                self.ranks
            ));
        }
        Ok(())
    }
}

/// Finds a number of ranks that agrees with the table's ratio of busbw to algbw. The log's own
/// count is tried first, then the scenario's, and then every other.
fn count_ranks(scenario: &Scenario, table: &Table, notes: &mut Vec<String>) -> Result<u32, String> {
    let workload = &scenario.workloads[0];
    let op = workload.op();
    let mut candidates = table
        .ranks()
        .into_iter()
        .chain([workload.rank_count(scenario)])
        .chain(1..=MOST_RANKS);
    let Some(ranks) = candidates.find(|&ranks| table.fits(op, ranks)) else {
        return Err(format!(
            "the log's ratio of busbw to algbw does not match {op} on any number of ranks"
        ));
    };
    let is_ambiguous = table.ranks().is_none() && table.fits(op, 2 * ranks);
    if is_ambiguous {
        notes.push(format!(
            "the log does not say how many ranks ran; assumed: {ranks}"
        ));
    }
    Ok(ranks)
}

/// Looks up host names, with or without their domains. Each must be a different node.
fn find_hosts(scenario: &Scenario, hosts: &[&str]) -> Option<Vec<usize>> {
    let fabric = &scenario.fabric;
    let names = fabric.hosts.iter().take(fabric.nodes as usize);
    let known: HashMap<&str, usize> = names.map(String::as_str).zip(0..).collect();
    let mut nodes = Vec::new();
    for host in hosts {
        let short_name = host.split('.').next()?;
        let node = known.get(host).or_else(|| known.get(short_name))?;
        nodes.push(*node);
    }
    let distinct: BTreeSet<&usize> = nodes.iter().collect();
    if distinct.len() < nodes.len() {
        return None;
    }
    Some(nodes)
}
