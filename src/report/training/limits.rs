//! The limits that `plan` found, in words.

use crate::report::assumptions::{impairment_phrases, recovery_phrase};
use crate::report::sensitivity;
use crate::report::words::grouped;
use crate::scenario::Scenario;
use crate::study::plan::{Found, NetworkPlan, OtherLimit, Tolerance, Trial};
use crate::topology::{LinkKind, Topology};
use crate::units::{Duration, Rate, Ratio, Share};

/// The time of a trial, with its overhead if it trains.
pub(super) fn outcome(trial: &Trial) -> String {
    let time = Duration::readable(trial.time_s);
    match trial.timing {
        Some(timing) => format!("{time} at {} overhead", Share(timing.overhead())),
        None => time,
    }
}

/// The least network that meets the target, as labelled lines.
pub(super) fn network_lines(
    plan: &NetworkPlan,
    scenario: &Scenario,
) -> Vec<(&'static str, String)> {
    if let Found::Unbounded(point) = &plan.nic {
        let least = Rate(point.value).in_bits();
        let phrase = format!("any rate meets the target, down to {least}, where the search ends");
        return vec![("NIC", phrase)];
    }
    let mut lines = vec![("NIC", nic_phrase(plan, scenario))];
    if !plan.missing_rates.is_empty() {
        let rates: Vec<String> = plan
            .missing_rates
            .iter()
            .map(|rate| rate.in_bits())
            .collect();
        let phrase = format!(
            "{}: a faster NIC can miss the target, for example because NCCL then picks another \
             algorithm",
            rates.join(", ")
        );
        lines.push(("but not", phrase));
    }
    if !plan.tiers.is_empty() {
        lines.push(("or thinner", oversubscription_phrase(plan)));
        if let Some(cost) = plan.given_cost {
            lines.push(("", format!("the network as given costs {}", grouped(cost))));
        }
    }
    if let Some(rate) = plan.bisection {
        let phrase = format!("{} each way, the least of these fabrics", rate.in_bits());
        lines.push(("bisection", phrase));
    }
    if !plan.tiers.is_empty() && !scenario.workloads[0].placement.is_scattered() {
        let packed = "the job's nodes are neighbours; workload.placement = \"random\" puts more load on \
             the uplinks";
        lines.push(("assumed", packed.to_owned()));
    }
    lines
}

fn nic_phrase(plan: &NetworkPlan, scenario: &Scenario) -> String {
    let least = Rate(plan.nic.point().value);
    let nics = f64::from(scenario.node.nics());
    let mut phrase = format!("at least {} ({least})", least.in_bits());
    if nics > 1.0 {
        phrase += &format!(", {} per node", Rate(least.0 * nics).in_bits());
    }
    match plan.usual_rate {
        Some(rate) => format!("{phrase}; buy {}", rate.in_bits()),
        None => format!("{phrase}; no NIC on sale meets the target"),
    }
}

/// How far each tier of uplinks may be oversubscribed, and what the network then costs.
fn oversubscription_phrase(plan: &NetworkPlan) -> String {
    let mut tiers = Vec::new();
    for (tier, found) in (0u8..).zip(&plan.tiers) {
        let name = Topology::tier_name(LinkKind::Uplink { tier });
        let ratio = Ratio(found.point().value);
        let mut phrase = match found {
            Found::Limit(_) => format!("{name} at most {ratio}"),
            Found::Unbounded(_) => format!("{name} {ratio} or more"),
            Found::OutOfReach(_) => format!("{name} miss the target even at 1:1"),
        };
        if let Some(cost) = plan.tier_costs[usize::from(tier)]
            && found.point().trial.is_met()
        {
            phrase += &format!(", for {}", grouped(cost));
        }
        tiers.push(phrase);
    }
    let each = if tiers.len() > 1 {
        ", one tier at a time"
    } else {
        ""
    };
    format!(
        "with NICs of {}{each}: {}",
        plan.tier_rate.in_bits(),
        tiers.join("; ")
    )
}

/// How far one setting may go before the target is missed, as labelled lines.
pub(super) fn tolerance_lines(tolerance: &Tolerance) -> Vec<(&'static str, String)> {
    let point = tolerance.found.point();
    let trial = &point.trial;
    let bound = if tolerance.is_highest {
        "up to"
    } else {
        "down to"
    };
    let value = (tolerance.show)(point.value);
    let mut limit = format!("{} may go {bound} {value}", tolerance.key);
    if matches!(tolerance.found, Found::Unbounded(_)) {
        limit += ", where the search ends";
    }
    let mut lines = vec![("limit", format!("{limit}: {}", outcome(trial)))];
    if !tolerance.sensitivity.is_empty() {
        let answer = |other: &OtherLimit| {
            let limit = other
                .limit
                .map_or("no value that meets the target".to_owned(), tolerance.show);
            (other.alternative, limit)
        };
        let answers: Vec<_> = tolerance.sensitivity.iter().map(answer).collect();
        lines.push(("depends on", sensitivity::lines(&answers)));
    }
    if let Some(interval_s) = trial.interval_s {
        let [low, high] = interval_s.map(Duration::readable);
        let draws = trial.draws;
        let phrase = format!(
            "{draws} draws at the limit have a 95% interval of {low} to {high}; more --repeats narrow it"
        );
        lines.push(("noise", phrase));
    }
    let scenario = &tolerance.at_limit.scenario;
    let mut assumed: Vec<String> = impairment_phrases(scenario).collect();
    if trial.path_loss > 0.0 || scenario.can_lose() {
        assumed.push(recovery_phrase(
            scenario,
            trial.path_loss,
            trial.stakes.timeout,
        ));
    }
    if !assumed.is_empty() {
        lines.push(("assumed", assumed.join("\n")));
    }
    lines
}
