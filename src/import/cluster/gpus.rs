//! The GPU presets that an import can name, and their scale-up links.

use crate::units::Rate;

#[derive(Debug, PartialEq)]
pub(crate) struct Gpu {
    pub(crate) preset: &'static str,
    /// How many NVLinks or xGMI links it has.
    pub(super) links: u32,
    /// The rate of one such link, per direction.
    pub(super) link_rate: Rate,
}

const fn gpu(preset: &'static str, links: u32, gigabytes_per_s: f64) -> Gpu {
    Gpu {
        preset,
        links,
        link_rate: Rate(gigabytes_per_s * 1e9),
    }
}

/// The PCIe cards have no links; their rate is that of a bridge between two workstation cards.
pub(crate) static GPUS: [Gpu; 9] = [
    gpu("v100", 6, 25.0),
    gpu("a100", 12, 25.0),
    gpu("h100", 18, 25.0),
    gpu("h200", 18, 25.0),
    gpu("b200", 18, 50.0),
    gpu("gb200", 18, 50.0),
    gpu("l40s", 0, 14.0),
    gpu("rtx4090", 0, 14.0),
    gpu("mi300x", 7, 64.0),
];

/// No GPU has more links than this.
pub(super) const MAX_LINKS: u32 = 18;

/// The preset that a file points to.
#[derive(Debug, Clone)]
pub(super) struct Guess {
    pub(super) gpu: &'static Gpu,
    /// What the guess rests on, unless the file names the model.
    pub(super) clue: Option<String>,
}

impl Guess {
    pub(super) fn new(preset: &str, clue: Option<String>) -> Self {
        let gpu = GPUS
            .iter()
            .find(|gpu| gpu.preset == preset)
            .expect("readers name listed presets");
        Self { gpu, clue }
    }
}
