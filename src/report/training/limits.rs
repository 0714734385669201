//! The limits that `plan` found, in words.

use crate::report::assumptions::{impairment_phrases, recovery_phrase};
use crate::report::words::grouped;
use crate::scenario::{Placement, Scenario};
use crate::study::plan::{Found, NetworkPlan, Tolerance, Trial};
use crate::topology::{LinkKind, Topology};
use crate::units::{Duration, Rate, Ratio, Share};

pub(super) fn outcome(trial: &Trial) -> String {
    let overhead = trial
        .timing
        .map(|timing| format!(" at {} overhead", Share(timing.overhead())));
    format!(
        "{}{}",
        Duration::readable(trial.time_s),
        overhead.unwrap_or_default()
    )
}

pub(super) fn network_lines(
    plan: &NetworkPlan,
    scenario: &Scenario,
) -> Vec<(&'static str, String)> {
    let (least, nics) = (
        Rate(plan.nic.point().value),
        f64::from(scenario.node.nics()),
    );
    if matches!(plan.nic, Found::Unbounded(_)) {
        return vec![(
            "NIC",
            format!(
                "any rate will do, down to {}, where the search ends",
                least.in_bits()
            ),
        )];
    }
    let per_node = if nics > 1.0 {
        format!(", {} per node", Rate(least.0 * nics).in_bits())
    } else {
        String::new()
    };
    let usual = plan
        .usual_rate
        .map_or("no NIC on sale is that fast".to_owned(), |rate| {
            format!("buy {}", rate.in_bits())
        });
    let mut lines = vec![(
        "NIC",
        format!("at least {} ({least}){per_node}; {usual}", least.in_bits()),
    )];
    let tier = |(tier, found): (u8, &Found)| {
        let ratio = Ratio(found.point().value);
        let limit = match found {
            Found::Limit(_) => format!("at most {ratio}"),
            Found::Unbounded(_) => format!("{ratio} or more"),
            Found::OutOfReach(_) => "miss the target even at 1:1".to_owned(),
        };
        let cost = plan.tier_costs[usize::from(tier)].filter(|_| found.point().trial.is_met());
        let cost = cost
            .map(|cost| format!(", for {}", grouped(cost)))
            .unwrap_or_default();
        format!(
            "{} {limit}{cost}",
            Topology::tier_name(LinkKind::Uplink { tier })
        )
    };
    if !plan.tiers.is_empty() {
        let (tiers, each) = (
            (0..).zip(&plan.tiers).map(tier),
            if plan.tiers.len() > 1 {
                ", one tier at a time"
            } else {
                ""
            },
        );
        let tiers = tiers.collect::<Vec<_>>().join("; ");
        lines.push((
            "or thinner",
            format!("with NICs of {}{each}: {tiers}", plan.tier_rate.in_bits()),
        ));
        lines.extend(
            plan.given_cost
                .map(|cost| ("", format!("the network as given costs {}", grouped(cost)))),
        );
    }
    lines.extend(plan.bisection.map(|rate| {
        (
            "bisection",
            format!("{} each way, the least of these fabrics", rate.in_bits()),
        )
    }));
    if !plan.tiers.is_empty() && scenario.workloads[0].placement == Placement::Packed {
        let packed = "the job's nodes are neighbours; workload.placement = \"random\" asks more of the uplinks";
        lines.push(("assumed", packed.to_owned()));
    }
    lines
}

pub(super) fn tolerance_lines(tolerance: &Tolerance) -> Vec<(&'static str, String)> {
    let Tolerance {
        key,
        found,
        is_highest,
        show,
        at_limit,
        draws,
        ..
    } = tolerance;
    let (point, bound, scenario) = (
        found.point(),
        if *is_highest { "up to" } else { "down to" },
        &at_limit.scenario,
    );
    let open = if matches!(found, Found::Unbounded(_)) {
        ", where the search ends"
    } else {
        ""
    };
    let mut lines = vec![(
        "limit",
        format!(
            "{key} may go {bound} {}{open}: {}",
            show(point.value),
            outcome(&point.trial)
        ),
    )];
    lines.extend(point.trial.interval_s.map(|ends| {
        let [low, high] = ends.map(|end_s| Duration::readable(end_s.max(0.0)));
        (
            "luck",
            format!(
                "that is the mean of {draws} draws, with a 95% interval of {low} to {high}; more --repeats narrow it"
            ),
        )
    }));
    let Trial {
        path_loss, timeout, ..
    } = point.trial;
    let recovery = (path_loss > 0.0).then(|| recovery_phrase(scenario, path_loss, timeout));
    let assumed: Vec<String> = impairment_phrases(scenario).chain(recovery).collect();
    lines.extend((!assumed.is_empty()).then(|| ("assumed", assumed.join("\n"))));
    lines
}
