//! Refuses training settings that are out of range or do not fit together.

use super::{Parallelism, Training};
use crate::error::{Error, Result};
use crate::scenario::{Node, Transformer, within};
use crate::units::Duration;

const MAX_STEPS: u32 = 100_000;
const MAX_PARAMETERS: f64 = 1e14;
const MAX_ACCUMULATION: u32 = 1_000_000;
/// The limit on a sequence, a batch and each degree of parallelism.
const MAX_COUNT: u32 = 1 << 26;
/// The limit on `expert_skew` without expert parallelism, where it has no effect.
const MAX_IDLE_SKEW: f64 = 1e6;

impl Training {
    pub(in crate::scenario) fn check(&self, node: &Node, gpus: u32) -> Result<()> {
        self.check_synchronization()?;
        if self.compute_time == Some(Duration::ZERO) {
            return Err(Error::setting("compute_time", "must be above zero"));
        }
        if self.compute_time.is_none() && node.gpu_flops.is_none() {
            let message = "training needs `compute_time`, or node.gpu_flops such as \
                           \"312 TFLOP/s\" to derive it from";
            return Err(Error::setting("kind", message));
        }
        match (self.transformer(), self.parameters) {
            (Some(_), Some(_)) => Err(Error::setting(
                "parameters",
                "give `parameters` or `model`, not both",
            )),
            (Some(model), None) => {
                model.check().map_err(|error| error.under("model"))?;
                self.check_layout(model, gpus)
            }
            (None, Some(parameters)) => {
                within("parameters", parameters.0, 1.0..=MAX_PARAMETERS)?;
                self.check_plain()
            }
            (None, None) => {
                let message = "training needs `parameters`, such as \"7B\", or a `model`, \
                               such as \"llama3-70b\"";
                Err(Error::setting("kind", message))
            }
        }
    }

    fn check_synchronization(&self) -> Result<()> {
        within("gradient_bits", self.gradient_bits, 1..=64)?;
        within("zero", self.zero, 0..=3)?;
        within("sync_every", self.sync_every, 1..=MAX_STEPS / 10)?;
        within(
            "staleness",
            self.staleness,
            0..=MAX_STEPS / self.sync_every - 1,
        )?;
        within("steps", self.steps.unwrap_or(1), 1..=MAX_STEPS)?;
        if self.bucket.is_some_and(|bucket| bucket.0 == 0) {
            return Err(Error::setting(
                "bucket",
                "must be above zero; write a size such as \"25MiB\"",
            ));
        }
        if self.compression.0 < 1.0 {
            return Err(Error::setting(
                "compression",
                "is the size before over the size after; write 4 for a quarter",
            ));
        }
        if self.steps.is_some_and(|steps| steps < self.sync_every) {
            let message = format!(
                "no step would synchronize; use sync_every = {} or a multiple",
                self.sync_every
            );
            return Err(Error::setting("steps", message));
        }
        if self.zero > 0 && (self.sync_every > 1 || self.staleness > 0) {
            let message = "sharded replicas must agree at every step; use zero = 0 with \
                           `sync_every` or `staleness`";
            return Err(Error::setting("zero", message));
        }
        Ok(())
    }

    /// Checks the plain data-parallel form, which gives `parameters` in place of a `model`.
    fn check_plain(&self) -> Result<()> {
        within("accumulation", self.accumulation, 1..=MAX_ACCUMULATION)?;
        let degrees = [
            ("tp", self.tp),
            ("pp", self.pp),
            ("cp", self.cp),
            ("ep", self.ep),
        ];
        if let Some((key, _)) = degrees.into_iter().find(|(_, degree)| *degree != 1) {
            return Err(Error::setting(
                key,
                "splits a model's layers; give a `model` in place of `parameters`",
            ));
        }
        if self.compute_time.is_none() && self.tokens_per_gpu.is_none() {
            return Err(Error::setting(
                "parameters",
                "needs `tokens_per_gpu` or `compute_time` beside it",
            ));
        }
        Ok(())
    }

    fn check_layout(&self, model: &Transformer, gpus: u32) -> Result<()> {
        let (Some(sequence), Some(batch)) = (self.sequence, self.global_batch) else {
            let message =
                "needs `sequence`, in tokens, and `global_batch`, in sequences per step, beside it";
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
        ];
        for (key, count) in counts {
            within(key, count, 1..=MAX_COUNT)?;
        }
        let max_skew = if self.ep > 1 {
            f64::from(self.ep - 1)
        } else {
            MAX_IDLE_SKEW
        };
        within("expert_skew", self.expert_skew, 0.0..=max_skew)?;
        self.check_order()?;
        self.check_degrees(model, sequence, gpus)?;
        self.check_batch(batch, self.degree(Parallelism::Dp, gpus))?;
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
                "list tp, cp, dp and pp once each; ep regroups the ranks of cp and dp",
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
        let what = format!("{left}, the {gpus} GPUs over tp");
        must_divide("pp", self.pp, &what, left, |pp| pp <= model.layers)?;

        let left = left / self.pp;
        let what =
            format!("both the sequence of {sequence} and {left}, the {gpus} GPUs over tp and pp");
        must_divide("cp", self.cp, &what, left, |cp| sequence.is_multiple_of(cp))?;

        let experts = model.experts.unwrap_or(1);
        if model.experts.is_none() && self.ep > 1 {
            return Err(Error::setting(
                "ep",
                "the model has no experts to divide; use 1",
            ));
        }
        let what = format!("both the {experts} experts and {left}, the {gpus} GPUs over tp and pp");
        must_divide("ep", self.ep, &what, left, |ep| experts.is_multiple_of(ep))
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
                "interleaves a pipeline; raise pp, or use 1",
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
                "list {chunks} counts, pp × virtual_stages, that add up to the {layers} layers"
            );
            return Err(Error::setting("stage_layers", message));
        }
        Ok(())
    }
}

/// Refuses a `value` that does not divide `whole`, or does not suit, and names the nearest that do.
fn must_divide(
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
