//! A model cut into chunks: runs of layers, of which each pipeline stage holds one or more.

use super::activations::Activations;
use super::compute::Gpu;
use super::layer::Layers;
use super::pass::{Pass, Passes};
use super::pipeline;
use super::pipeline::{Part, Turn};
use super::shape::Parameters;
use super::work::Work;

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

    /// What a stage does with this chunk in one turn.
    pub(super) fn pass(&self, turn: Turn) -> Pass {
        let pass = match turn.part {
            Part::Forward => self.forward.clone(),
            Part::Backward => self.backward.clone(),
            Part::Inputs => self.backward.map(Work::without_weights),
            Part::Weights => {
                let mut pass = Pass::default();
                pass.compute(self.backward.work().only_weights());
                pass
            }
        };
        if turn.is_paired { pass.paired() } else { pass }
    }
}

/// Puts a chunk together from its parts, which are added in the model's order.
struct ChunkBuilder<'a> {
    layers: &'a Layers<'a>,
    chunk: ModelChunk,
    /// The parts' backward passes, which will run in the opposite order.
    backward_passes: Vec<Pass>,
}

impl<'a> ChunkBuilder<'a> {
    fn new(layers: &'a Layers<'a>, layer_count: u32) -> Self {
        let chunk = ModelChunk {
            layers: Some(layer_count),
            ..ModelChunk::default()
        };
        Self {
            layers,
            chunk,
            backward_passes: Vec::new(),
        }
    }

    fn add_embedding(&mut self) {
        let parameters = Parameters::dense(self.layers.shape.embedding_parameters());
        self.add(self.layers.embedding(), parameters);
    }

    fn add_layer(&mut self, layer: u32) {
        let layers = self.layers;
        let has_experts = layers.shape.model.has_experts(layer);
        let mut parameters = layers.shape.layer_parameters(has_experts);
        parameters.experts /= f64::from(layers.training.ep);
        self.add(layers.layer(layer), parameters);
        self.chunk.activations.add_layer(layers, layer);
    }

    fn add_head(&mut self) {
        let shape = self.layers.shape;
        // In a pipeline, the last stage needs its own copy even of tied weights.
        let shares_embedding = shape.is_tied() && self.layers.training.pp == 1;
        let weights = if shares_embedding {
            0.0
        } else {
            shape.head().weights()
        };
        let parameters = Parameters::dense(weights + shape.norm_parameters());
        self.add(self.layers.head(), parameters);
        self.chunk.activations.add_head(self.layers);
    }

    fn add(&mut self, passes: Passes, parameters: Parameters) {
        self.chunk.forward.append(&passes.forward);
        self.backward_passes.push(passes.backward);
        self.chunk.parameters.dense += parameters.dense;
        self.chunk.parameters.experts += parameters.experts;
    }

    fn finish(mut self) -> ModelChunk {
        for pass in self.backward_passes.iter().rev() {
            self.chunk.backward.append(pass);
        }
        self.chunk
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
    let layer_counts = if training.stage_layers.is_empty() {
        pipeline::even_layers(
            layers.shape.model.layers,
            training.pp * training.virtual_stages,
        )
    } else {
        training.stage_layers.clone()
    };
    let mut chunks = Vec::new();
    let mut first_layer = 0;
    for (index, &count) in layer_counts.iter().enumerate() {
        let mut builder = ChunkBuilder::new(layers, count);
        if index == 0 {
            builder.add_embedding();
        }
        for layer in first_layer..first_layer + count {
            builder.add_layer(layer);
        }
        if index + 1 == layer_counts.len() {
            builder.add_head();
        }
        chunks.push(builder.finish());
        first_layer += count;
    }
    chunks
}
