//! The GPU presets that an import can name, and their scale-up links.

use crate::units::Rate;

#[derive(Debug, PartialEq)]
pub(crate) struct Gpu {
    pub(crate) preset: &'static str,
    /// The number of NVLinks or xGMI links on one GPU.
    pub(super) links: u32,
    /// The rate of one such link, per direction.
    pub(super) link_rate: Rate,
}

impl Gpu {
    /// Whether NVLink joins the nodes of a whole rack, as in an NVL72.
    pub(crate) fn is_rack_scale(&self) -> bool {
        self.preset.starts_with("gb")
    }
}

const fn gpu(preset: &'static str, links: u32, gigabytes_per_s: f64) -> Gpu {
    Gpu {
        preset,
        links,
        link_rate: Rate(gigabytes_per_s * 1e9),
    }
}

/// Each preset comes after the presets that it includes.
///
/// The PCIe cards have no links; their rate is that of a bridge between two workstation cards.
pub(crate) static GPUS: [Gpu; 14] = [
    gpu("v100", 6, 25.0),
    gpu("a100", 12, 25.0),
    gpu("h100", 18, 25.0),
    gpu("h200", 18, 25.0),
    gpu("h800", 8, 25.0),
    gpu("b200", 18, 50.0),
    gpu("gb200", 18, 50.0),
    gpu("b300", 18, 50.0),
    gpu("gb300", 18, 50.0),
    gpu("l40s", 0, 14.0),
    gpu("rtx4090", 0, 14.0),
    gpu("mi300x", 7, 64.0),
    gpu("mi325x", 7, 64.0),
    gpu("mi355x", 7, 76.5),
];

/// Older AMD GPUs borrow the `mi300x` preset, whose links deliver 72% of their rate. At these rates
/// they deliver the 36 and 24 GB/s with which RCCL plans, in its `topo.h`.
static GFX90A: Gpu = gpu("mi300x", 8, 50.0);
static GFX908: Gpu = gpu("mi300x", 3, 33.3);

/// No GPU has more links than this.
pub(super) const MAX_LINKS: u32 = 18;

/// The preset that a file points to.
#[derive(Debug, Clone)]
pub(super) struct Guess {
    pub(super) gpu: &'static Gpu,
    /// The evidence for the guess, unless the file names the model.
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

    /// `architecture` is RCCL's `gcn`, such as `gfx942` or, in older files, `910` for `gfx90a`.
    pub(super) fn of_amd(architecture: &str, clue: String) -> Self {
        let name = architecture.trim_start_matches("gfx").split(':').next();
        let gpu = match name.unwrap_or_default() {
            "90a" | "910" => &GFX90A,
            "906" | "908" => &GFX908,
            "950" => return Self::new("mi355x", Some(clue)),
            _ => return Self::new("mi300x", Some(clue)),
        };
        let clue = Some(format!(
            "{clue}, which has slower links and no preset of its own"
        ));
        Self { gpu, clue }
    }
}
