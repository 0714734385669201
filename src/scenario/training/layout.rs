//! Refuses a parallel layout that does not divide the GPUs, the model or the batch.

use super::{ContextExchange, Parallelism, Pipeline, Training};
use crate::error::{Error, Result};
use crate::scenario::{Transformer, within};

/// The limit on a sequence, a batch and each degree of parallelism.
const MAX_COUNT: u32 = 1 << 26;
const MAX_MTP_LAYERS: u32 = 16;
/// The limit on `expert_skew` without expert parallelism, where it has no effect.
const MAX_IDLE_SKEW: f64 = 1e6;

impl Training {
    pub(super) fn check_layout(&self, model: &Transformer, gpus: u32) -> Result<()> {
        let (Some(sequence), Some(batch)) = (self.sequence, self.global_batch) else {
            let message =
                "also needs `sequence` (in tokens) and `global_batch` (in sequences per step)";
            return Err(Error::setting("model", message));
        };
        let counts = [
            ("sequence", sequence),
            ("global_batch", batch),
            ("micro_batch", self.micro_batch),
            ("tp", self.tp),
            ("pp", self.pp),
            ("cp", self.cp),
            ("ep", self.ep),
            ("virtual_stages", self.virtual_stages),
            ("expert_tp", self.expert_tp()),
            ("expert_nodes", self.expert_nodes.unwrap_or(1)),
        ];
        for (key, count) in counts {
            within(key, count, 1..=MAX_COUNT)?;
        }
        within("mtp_layers", self.mtp_layers, 0..=MAX_MTP_LAYERS)?;
        let max_skew = if self.ep > 1 {
            f64::from(self.ep - 1)
        } else {
            MAX_IDLE_SKEW
        };
        within("expert_skew", self.expert_skew, 0.0..=max_skew)?;
        self.check_order()?;
        self.check_degrees(model, sequence, gpus)?;
        self.check_experts(model, gpus / self.pp)?;
        self.check_batch(batch, self.degree(Parallelism::Dp, gpus))?;
        self.check_dual_pipe(self.micro_batches(gpus))?;
        self.check_stages(model.layers)
    }

    fn check_order(&self) -> Result<()> {
        let mut order = self.order.clone();
        order.sort();
        let each_once = [
            Parallelism::Dp,
            Parallelism::Tp,
            Parallelism::Pp,
            Parallelism::Cp,
        ];
        if order != each_once {
            return Err(Error::setting(
                "order",
                "list tp, cp, dp and pp once each; leave out ep, which regroups the ranks of a \
                 pipeline stage",
            ));
        }
        Ok(())
    }

    /// Each degree must divide the GPUs that are left, and the part of the model that it splits.
    fn check_degrees(&self, model: &Transformer, sequence: u32, gpus: u32) -> Result<()> {
        let heads = model.heads;
        let kv_heads = model.kv_heads();
        let splits_heads =
            |tp| heads.is_multiple_of(tp) && (kv_heads.is_multiple_of(tp) || tp % kv_heads == 0);
        let groups = if kv_heads == heads {
            String::new()
        } else {
            format!(" in {kv_heads} key-value groups")
        };
        let what = format!("both the {gpus} GPUs and the {heads} heads{groups}");
        must_divide("tp", self.tp, &what, gpus, splits_heads)?;

        let left = gpus / self.tp;
        if self.pp > model.layers {
            let message = format!(
                "cannot divide {} layers into {} stages; use fewer",
                model.layers, self.pp
            );
            return Err(Error::setting("pp", message));
        }
        let what = format!("{left}, which is {gpus} GPUs / tp");
        must_divide("pp", self.pp, &what, left, |pp| pp <= model.layers)?;

        let left = left / self.pp;
        let what = format!(
            "both the sequence length of {sequence} and {left}, which is {gpus} GPUs / (tp × \
                 pp)"
        );
        must_divide("cp", self.cp, &what, left, |cp| sequence.is_multiple_of(cp))?;
        if self.cp_exchange == ContextExchange::AllToAll {
            let own_heads = heads / self.tp;
            let what = format!("a GPU's {own_heads} heads, which cp_exchange = all-to-all splits");
            must_divide("cp", self.cp, &what, own_heads, |_| true)?;
        }
        Ok(())
    }

    /// Experts regroup the `gpus` of one stage, whatever the other layers make of them.
    fn check_experts(&self, model: &Transformer, gpus: u32) -> Result<()> {
        let Some(experts) = model.experts else {
            if self.ep == 1 {
                return Ok(());
            }
            let message = "the model has no experts to divide; use 1";
            return Err(Error::setting("ep", message));
        };
        let expert_tp = self.expert_tp();
        let what = format!("a stage's {gpus} GPUs");
        must_divide("expert_tp", expert_tp, &what, gpus, |_| true)?;
        if expert_tp != self.tp && self.tp > 1 && !self.sequence_parallel {
            let message = "differs from tp, which needs sequence parallelism so that each tensor-parallel \
                 rank has its own tokens; set sequence_parallel = true";
            return Err(Error::setting("expert_tp", message));
        }
        let left = gpus / expert_tp;
        let mut what = format!(
            "both the {experts} experts and {left}, which is the GPUs of a pipeline stage / \
                 expert_tp"
        );
        if self.expert_tp.is_none() && self.tp > 1 {
            what += " (expert_tp defaults to tp, and can be set to 1)";
        }
        must_divide("ep", self.ep, &what, left, |ep| experts.is_multiple_of(ep))
    }

    fn check_dual_pipe(&self, micro_batches: u32) -> Result<()> {
        if self.pipeline != Pipeline::Dual || self.pp == 1 {
            return Ok(());
        }
        if !self.pp.is_multiple_of(2) {
            let message = "dualpipe pairs the stages from both ends; use an even number";
            return Err(Error::setting("pp", message));
        }
        if self.virtual_stages > 1 {
            let message = "dualpipe is not interleaved; use 1";
            return Err(Error::setting("virtual_stages", message));
        }
        let least = 2 * self.pp;
        if micro_batches < least || !micro_batches.is_multiple_of(2) {
            let message = format!(
                "gives {micro_batches} micro-batches a step, and dualpipe needs an even number of \
                 at least {least} (2 × pp); raise global_batch"
            );
            return Err(Error::setting("global_batch", message));
        }
        Ok(())
    }

    fn check_batch(&self, batch: u32, replicas: u32) -> Result<()> {
        let batch = u64::from(batch);
        let mut unit = u64::from(replicas) * u64::from(self.micro_batch);
        let mut factors = format!("dp {replicas} × micro_batch {}", self.micro_batch);
        if self.virtual_stages > 1 {
            unit *= u64::from(self.pp);
            factors += &format!(" × pp {}, as interleaving needs", self.pp);
        }
        if batch.is_multiple_of(unit) {
            return Ok(());
        }
        let below = if batch > unit {
            Some(batch / unit * unit)
        } else {
            None
        };
        let nearest = nearest_phrase(below, Some(batch.next_multiple_of(unit)));
        let message = format!("{batch} does not divide by {factors}; {nearest}");
        Err(Error::setting("global_batch", message))
    }

    fn check_stages(&self, layers: u32) -> Result<()> {
        if self.pp == 1 && self.virtual_stages > 1 {
            return Err(Error::setting(
                "virtual_stages",
                "virtual stages need a pipeline to interleave; raise pp, or use 1",
            ));
        }
        let chunks = u64::from(self.pp) * u64::from(self.virtual_stages);
        if self.stage_layers.is_empty() {
            // The first and last may hold only the embedding and the output head.
            let most = if self.pp == 1 {
                1
            } else {
                (layers + 2) / self.pp
            };
            return within("virtual_stages", self.virtual_stages, 1..=most);
        }
        let total: u64 = self.stage_layers.iter().copied().map(u64::from).sum();
        if self.stage_layers.len() as u64 != chunks || total != u64::from(layers) {
            let message = format!(
                "list {chunks} layer counts (pp × virtual_stages), with a sum of {layers} layers"
            );
            return Err(Error::setting("stage_layers", message));
        }
        Ok(())
    }
}

/// Refuses a `value` that does not divide `whole`, or does not suit, and names the nearest that do.
pub(super) fn must_divide(
    key: &str,
    value: u32,
    what: &str,
    whole: u32,
    suits: impl Fn(u32) -> bool,
) -> Result<()> {
    let works = |value: &u32| whole.is_multiple_of(*value) && suits(*value);
    if works(&value) {
        return Ok(());
    }
    let below = (1..value.min(whole + 1)).rev().find(works);
    let above = (value..=whole).find(works);
    let nearest = nearest_phrase(below.map(u64::from), above.map(u64::from));
    Err(Error::setting(
        key,
        format!("{value} does not divide {what}; {nearest}"),
    ))
}

fn nearest_phrase(below: Option<u64>, above: Option<u64>) -> String {
    match (below, above) {
        (Some(below), Some(above)) => format!("the nearest that do are {below} and {above}"),
        (Some(only), None) | (None, Some(only)) => format!("the nearest that does is {only}"),
        (None, None) => "none does".to_owned(),
    }
}
