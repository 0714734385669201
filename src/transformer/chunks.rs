//! A model cut into runs of layers, each with its forward and backward pass.

use super::activations::Activations;
use super::compute::Gpu;
use super::layer::Layers;
use super::pass::Pass;
use super::pipeline;
use super::shape::Shape;
use crate::scenario::Training;

/// A run of layers, as one GPU has it.
#[derive(Debug, Clone, Default)]
pub(super) struct Chunk {
    pub(super) forward: Pass,
    pub(super) backward: Pass,
    /// Outside the routed experts, and in them.
    pub(super) parameters: [f64; 2],
    /// None where the model is only a count of parameters.
    pub(super) layers: Option<u32>,
    pub(super) activations: Activations,
}

impl Chunk {
    pub(super) fn seconds(&self) -> f64 {
        self.forward.seconds() + self.backward.seconds()
    }

    pub(super) fn scale(&mut self, factor: f64) {
        self.forward
            .0
            .iter_mut()
            .chain(&mut self.backward.0)
            .for_each(|piece| piece.seconds *= factor);
    }

    /// Parts are added in the model's order.
    fn add(
        &mut self,
        [forward, backward]: &[Pass; 2],
        backwards: &mut Vec<Pass>,
        parameters: [f64; 2],
    ) {
        self.forward.append(forward);
        backwards.push(backward.clone());
        self.parameters = [0, 1].map(|part| self.parameters[part] + parameters[part]);
    }
}

/// A model that is only a count of parameters. The backward pass takes twice as long as the forward one.
pub(super) fn plain(parameters: f64, tokens: f64, gpu: Gpu) -> Chunk {
    let [mut forward, mut backward] = Pass::both();
    forward.compute(gpu.flops(2.0 * parameters * tokens));
    backward.compute(gpu.flops(4.0 * parameters * tokens));
    Chunk {
        forward,
        backward,
        parameters: [parameters, 0.0],
        ..Chunk::default()
    }
}

/// In the model's order: stage `s` has chunks `s`, `s + pp` and so on.
pub(super) fn transformer(layers: &Layers<'_>) -> Vec<Chunk> {
    let (workload, shape): (&Training, Shape<'_>) = (layers.workload, layers.shape);
    let counts = match &workload.stage_layers[..] {
        [] => pipeline::even_layers(shape.model.layers, workload.pp * workload.virtual_stages),
        counts => counts.to_vec(),
    };
    let (mut chunks, mut first) = (Vec::new(), 0);
    for (index, &count) in counts.iter().enumerate() {
        let (mut chunk, mut backwards) = (
            Chunk {
                layers: Some(count),
                ..Chunk::default()
            },
            Vec::new(),
        );
        if index == 0 {
            chunk.add(
                &layers.embedding(),
                &mut backwards,
                [shape.embedding_parameters(), 0.0],
            );
        }
        for has_experts in (first..first + count).map(|layer| shape.has_experts(layer)) {
            let [dense, experts] = shape.layer_parameters(has_experts);
            chunk.add(
                &layers.layer(has_experts),
                &mut backwards,
                [dense, experts / f64::from(workload.ep)],
            );
            chunk.activations.add_layer(layers, has_experts);
        }
        if index + 1 == counts.len() {
            let own_head = if shape.is_tied() && workload.pp == 1 {
                0.0
            } else {
                shape.head().weights()
            };
            chunk.add(
                &layers.head(),
                &mut backwards,
                [own_head + shape.norm_parameters(), 0.0],
            );
            chunk.activations.add_head(layers);
        }
        backwards
            .iter()
            .rev()
            .for_each(|backward| chunk.backward.append(backward));
        chunks.push(chunk);
        first += count;
    }
    chunks
}
