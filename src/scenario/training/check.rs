//! Refuses training settings that are out of range or do not fit together.

use super::layout::must_divide;
use super::{Parallelism, Training};
use crate::error::{Error, Result};
use crate::scenario::{Node, within};
use crate::units::Duration;

const MAX_STEPS: u32 = 100_000;
const MAX_PARAMETERS: f64 = 1e14;
const MAX_ACCUMULATION: u32 = 1_000_000;

impl Training {
    pub(crate) fn check(&self, node: &Node, gpus: u32) -> Result<()> {
        self.check_synchronization()?;
        if self.compute_time == Some(Duration::ZERO) {
            return Err(Error::setting("compute_time", "must be above zero"));
        }
        if self.compute_time.is_none() && node.gpu_flops.is_none() {
            let message = "training needs `compute_time`, or node.gpu_flops such as \
                           \"312 TFLOP/s\" to derive it from";
            return Err(Error::setting("kind", message));
        }
        if self.precision > node.gpu_precision {
            let message = format!(
                "these GPUs have no {} arithmetic; use {}, or another preset",
                self.precision, node.gpu_precision
            );
            return Err(Error::setting("precision", message));
        }
        self.check_model(gpus)?;
        self.check_shards(gpus)
    }

    fn check_shards(&self, gpus: u32) -> Result<()> {
        let Some(group) = self.shard_group else {
            return Ok(());
        };
        let replicas = self.degree(Parallelism::Dp, gpus) * self.cp;
        within("shard_group", group, 1..=replicas)?;
        let what = format!("the {replicas} GPUs that hold the same weights");
        must_divide("shard_group", group, &what, replicas, |_| true)
    }

    fn check_model(&self, gpus: u32) -> Result<()> {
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
                "is the original size divided by the compressed size; write 4 to compress to a \
                 quarter",
            ));
        }
        if self.steps.is_some_and(|steps| steps < self.sync_every) {
            let message = format!(
                "is less than sync_every, so no step would synchronize; set steps to sync_every = \
                 {} or a multiple",
                self.sync_every
            );
            return Err(Error::setting("steps", message));
        }
        if self.zero > 0 && (self.sync_every > 1 || self.staleness > 0) {
            let message = "ZeRO sharding needs a synchronization at every step; use zero = 0 with \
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
                "this parallelism needs the model's layer shapes; give a `model` instead of \
                 `parameters`",
            ));
        }
        if self.compute_time.is_none() && self.tokens_per_gpu.is_none() {
            return Err(Error::setting(
                "parameters",
                "also needs `tokens_per_gpu` or `compute_time`",
            ));
        }
        Ok(())
    }
}
