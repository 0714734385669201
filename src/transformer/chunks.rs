//! A model cut into chunks: runs of layers, of which each pipeline stage holds one or more.

use super::activations::Activations;
use super::compute::Gpu;
use super::layer::Layers;
use super::pass::{Pass, Passes};
use super::pipeline;
use super::pipeline::{Part, Slot};
use super::shape::Parameters;
use super::work::Work;
use crate::scenario::{Training, Transformer};
use std::collections::BTreeMap;

/// A run of layers, as one GPU has it.
#[derive(Debug, Clone, Default)]
pub(super) struct ModelChunk {
    pub(super) forward: Pass,
    pub(super) backward: Pass,
    pub(super) parameters: Parameters,
    /// The number of layers, unless the model is only a count of parameters.
    pub(super) layers: Option<u32>,
    pub(super) activations: Activations,
}

impl ModelChunk {
    /// The compute time of a forward and a backward pass.
    pub(super) fn seconds(&self) -> f64 {
        self.forward.seconds() + self.backward.seconds()
    }

    /// Multiplies every compute time by `factor`.
    pub(super) fn scale(&mut self, factor: f64) {
        self.forward = self.forward.map(|work| work * factor);
        self.backward = self.backward.map(|work| work * factor);
    }

    /// What a stage does with this chunk in one schedule slot.
    pub(super) fn pass(&self, slot: Slot) -> Pass {
        let pass = match slot.part {
            Part::Forward => self.forward.clone(),
            Part::Backward => self.backward.clone(),
            Part::Inputs => self.backward.map(Work::without_weights),
            Part::Weights => {
                let mut pass = Pass::default();
                pass.compute(self.backward.work().only_weights());
                pass
            }
        };
        if slot.is_paired { pass.paired() } else { pass }
    }
}

/// The embedding, a layer or the output head, as one GPU has it.
struct ModelPart {
    passes: Passes,
    parameters: Parameters,
    activations: Activations,
}

impl ModelPart {
    fn dense(passes: Passes, parameters: f64, activations: Activations) -> Self {
        Self {
            passes,
            parameters: Parameters::dense(parameters),
            activations,
        }
    }

    fn embedding(layers: &Layers<'_>) -> Self {
        let parameters = layers.shape.embedding_parameters();
        Self::dense(layers.embedding(), parameters, Activations::default())
    }

    fn layer(layers: &Layers<'_>, layer: u32) -> Self {
        let has_experts = layers.shape.model.has_experts(layer);
        let mut parameters = layers.shape.layer_parameters(has_experts);
        parameters.experts /= f64::from(layers.training.ep);
        Self {
            passes: layers.layer(layer),
            parameters,
            activations: layers.layer_activations(layer),
        }
    }

    fn head(layers: &Layers<'_>) -> Self {
        let shape = layers.shape;
        // In a pipeline, the last stage needs its own copy even of tied weights, and another of
        // the embedding for multi-token prediction.
        let copies = match [shape.is_tied(), layers.training.pp > 1] {
            [true, false] => 0.0,
            [false, true] if shape.mtp_layers > 0 => 2.0,
            _ => 1.0,
        };
        let parameters = copies * shape.head().weights() + shape.norm_parameters();
        Self::dense(layers.head(), parameters, layers.head_activations())
    }

    /// What a module for multi-token prediction has beside its layer. It shares the head's weights.
    fn beside_mtp_layer(layers: &Layers<'_>) -> [Self; 2] {
        let parameters = layers.shape.mtp_parameters();
        [
            Self::dense(layers.mtp_projection(), parameters, Activations::default()),
            Self::dense(layers.head(), 0.0, layers.head_activations()),
        ]
    }
}

impl ModelChunk {
    /// `parts` are in the model's order.
    fn of_parts(parts: &[&ModelPart], layers: u32) -> Self {
        let mut chunk = Self {
            layers: Some(layers),
            ..Self::default()
        };
        for part in parts {
            chunk.forward.append(&part.passes.forward);
            chunk.parameters.dense += part.parameters.dense;
            chunk.parameters.experts += part.parameters.experts;
            chunk.activations = chunk.activations.and(part.activations);
        }
        for part in parts.iter().rev() {
            chunk.backward.append(&part.passes.backward);
        }
        chunk
    }
}

/// The one chunk of a model that is only a count of parameters. A token takes a multiplication and
/// an addition for each parameter on the way forward, and twice that on the way back.
pub(super) fn plain(parameters: f64, tokens: f64, gpu: Gpu) -> ModelChunk {
    let mut chunk = ModelChunk {
        parameters: Parameters::dense(parameters),
        ..ModelChunk::default()
    };
    let forward = Work::of(gpu.kernel_s(2.0 * parameters * tokens, 0.0));
    chunk.forward.compute(forward);
    chunk.backward.compute(forward * 2.0);
    chunk
}

/// A transformer's chunks in the model's order.
pub(super) fn transformer(layers: &Layers<'_>) -> Vec<ModelChunk> {
    let training = layers.training;
    let model = layers.shape.model;
    let all_layers = model.layers + training.mtp_layers;
    let kind_of = |layer: u32| {
        let recompute = training.recompute_in(layer);
        (model.has_experts(layer), model.window_of(layer), recompute)
    };
    let mut by_kind = BTreeMap::new();
    for layer in 0..all_layers {
        let part = || ModelPart::layer(layers, layer);
        by_kind.entry(kind_of(layer)).or_insert_with(part);
    }
    let [embedding, head] = [ModelPart::embedding, ModelPart::head].map(|part| part(layers));
    let [mtp_projection, mtp_head] = ModelPart::beside_mtp_layer(layers);

    let layer_counts = stage_layers(training, model);
    let mut chunks = Vec::new();
    let mut first_layer = 0;
    for (index, &count) in layer_counts.iter().enumerate() {
        let mut parts = Vec::from_iter((index == 0).then_some(&embedding));
        parts.extend((first_layer..first_layer + count).map(|layer| &by_kind[&kind_of(layer)]));
        first_layer += count;
        let mut own_layers = count;
        if index + 1 == layer_counts.len() {
            parts.push(&head);
            for layer in model.layers..all_layers {
                parts.extend([&mtp_projection, &by_kind[&kind_of(layer)], &mtp_head]);
            }
            own_layers += training.mtp_layers;
        }
        chunks.push(ModelChunk::of_parts(&parts, own_layers));
    }
    chunks
}

/// The layers of each chunk, without those for multi-token prediction. Unless the user has listed
/// them, the last chunk gives up two layers for each such module, which has a layer and a head.
pub(crate) fn stage_layers(training: &Training, model: &Transformer) -> Vec<u32> {
    if !training.stage_layers.is_empty() {
        return training.stage_layers.clone();
    }
    let chunks = training.pp * training.virtual_stages;
    if training.mtp_layers == 0 || chunks == 1 {
        return pipeline::even_layers(model.layers, chunks);
    }
    let last =
        ((model.layers + 2 * training.mtp_layers) / chunks).saturating_sub(2 * training.mtp_layers);
    let mut counts = pipeline::even_layers(model.layers - last, chunks - 1);
    counts.push(last);
    counts
}
