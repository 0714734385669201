//! The `[workload]` table of a flow list.

use super::page::{Page, quoted};
use crate::error::{Error, Result};
use crate::import::cluster::fabric::Fabric;
use crate::import::workloads::flow_list::FlowList;

/// `gpus` is the number of GPUs in a node. A flow between hosts runs between their first GPUs.
pub(super) fn write(page: &mut Page, list: &FlowList, fabric: &Fabric, gpus: usize) -> Result<()> {
    let mut node_of_host: Vec<usize> = (0..fabric.hosts.len()).collect();
    for (node, host) in fabric.ring_order().into_iter().flatten().enumerate() {
        node_of_host[host] = node;
    }
    let endpoints_per_host = fabric.server.as_ref().map_or(1, |server| server.gpus);
    let rank = |id: usize| {
        let endpoint = match &fabric.endpoint_ids {
            Some(ids) => ids.binary_search(&id).ok()?,
            None => id,
        };
        let node = node_of_host.get(endpoint / endpoints_per_host)?;
        let gpu = endpoint % endpoints_per_host;
        (gpu < gpus).then_some(node * gpus + gpu)
    };
    page.line("\n[workload]");
    page.set("kind", quoted("flows"));
    page.line("flows = [");
    for flow in &list.flows {
        let [from, to] = flow.ends.map(|id| {
            rank(id).ok_or_else(|| {
                let message = format!(
                    "node {id} is a switch or is missing in the topology; check that the files \
                     belong together"
                );
                Error::input(message).at(format!("{}:{}", list.file, flow.line))
            })
        });
        let mut entry = format!("from = {}, to = {}, size = {}", from?, to?, flow.size.0);
        if flow.start.0 > 0 {
            entry += &format!(", start = {}", quoted(&flow.start.spelling()));
        }
        if !flow.after.is_empty() {
            entry += &format!(", after = {:?}", flow.after);
        }
        page.line(format!("  {{ {entry} }},"));
    }
    page.line("]");
    Ok(())
}
