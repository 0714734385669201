//! Plain flows: each takes its size at its own rate, and no GPU or NIC moves more than its rate.

use super::{Estimate, latency};
use crate::collective::list_flows;
use crate::error::Result;
use crate::event::Key;
use crate::fabric::{Fabric, Router};
use crate::scenario::Flows;
use crate::topology::DeviceId;
use std::collections::HashMap;

pub(super) fn flows(
    fabric: &Fabric<'_>,
    workload: &Flows,
    ranks: &[u32],
    key: Key,
) -> Result<Estimate> {
    let (topology, mut router) = (&fabric.topology, Router::new(fabric));
    let mut flows: Vec<_> = (0..)
        .zip(list_flows(workload, ranks.len() as u32, key))
        .collect();
    flows.sort_by_key(|(_, flow)| flow.start);
    // When each device has finished sending, and receiving.
    let mut busy_until: HashMap<(DeviceId, bool), f64> = HashMap::new();
    let mut slowest = Estimate::default();
    for (index, flow) in flows {
        let ends =
            topology.flow_ends([ranks[flow.from as usize], ranks[flow.to as usize]], index)?;
        let latency_s = latency(fabric, &mut router, ends)?;
        let sides = match ends.nics {
            Some((from, to)) => [(ends.from, from), (ends.to, to)].map(|(gpu, nic)| {
                (
                    nic,
                    topology
                        .nic_rate(nic)
                        .0
                        .min(topology.inner_rate(gpu, nic).0),
                )
            }),
            None => {
                [ends.from, ends.to].map(|gpu| (gpu, topology.inner_rate(ends.from, ends.to).0))
            }
        };
        for ((device, rate), is_sending) in sides.into_iter().zip([true, false]) {
            let until = busy_until.entry((device, is_sending)).or_default();
            *until = until.max(flow.start.seconds())
                + flow.size.unwrap_or(workload.size).0 as f64 / rate;
            if *until + latency_s > slowest.time_s() {
                (slowest.bandwidth_s, slowest.latency_s) = (*until, latency_s);
            }
        }
    }
    Ok(Estimate {
        formula: "the busiest sender's or receiver's bytes / its rate + latency".to_owned(),
        ..slowest
    })
}
