//! What the fuzzers in `.fuzz` call. Any input may be refused; none may panic, hang or exhaust
//! memory.

use crate::fabric::Fabric;
use crate::import::workloads::{chakra, hugging_face, msccl, profiler, sizes};
use crate::import::{Source, cluster, nccl_log};
use crate::load::{Draft, grid::Grid, text};
use crate::scenario::Scenario;

/// Larger clusters are only slower to build.
const MAX_GPUS: u32 = 256;

fn source(bytes: &[u8]) -> Option<Source> {
    Some(text::decode(bytes, "input").ok()?.into_source())
}

fn estimate(scenario: &Scenario) -> Option<()> {
    if scenario.gpus() > MAX_GPUS {
        return None;
    }
    let fabric = Fabric::new(scenario).ok()?;
    crate::formula::estimate(&fabric).ok().map(|_| ())
}

/// A topology dump, in any format. What is imported must be a valid scenario.
pub fn cluster(bytes: &[u8]) -> Option<()> {
    must_resolve(cluster::import(&[source(bytes)?], &cluster::Options::default()).ok()?)
}

/// An htsim connection matrix.
pub fn matrix(bytes: &[u8]) -> Option<()> {
    let imported = cluster::import(&[source(bytes)?], &cluster::Options::default()).ok()?;
    let draft = Draft::from_text("imported", &imported.scenario).ok()?;
    estimate(&draft.resolve().ok()?.scenario)
}

/// A Megatron-LM launch script or a torchtitan configuration.
pub fn launch(bytes: &[u8]) -> Option<()> {
    let imported =
        crate::import::launch::import(&source(bytes)?, &cluster::Options::default()).ok()?;
    let draft = Draft::from_text("imported", &imported.scenario).expect("the import is TOML");
    draft.resolve().ok().map(|_| ())
}

/// An MSCCL algorithm.
pub fn schedule(bytes: &[u8]) -> Option<()> {
    msccl::parse(&text::decode(bytes, "input").ok()?.content)
        .ok()
        .map(|_| ())
}

/// A distribution of flows' sizes.
pub fn sizes(bytes: &[u8]) -> Option<()> {
    let sizes = sizes::parse(&text::decode(bytes, "input").ok()?.content).ok()?;
    std::hint::black_box((sizes.mean(), sizes.quantile(0.5)));
    Some(())
}

fn must_resolve(imported: cluster::Imported) -> Option<()> {
    match Draft::from_text("imported", &imported.scenario).and_then(|draft| draft.resolve()) {
        Ok(resolved) => estimate(&resolved.scenario),
        Err(error) => panic!("{error}\n{}", imported.scenario),
    }
}

/// An nccl-tests log.
pub fn log(bytes: &[u8]) -> Option<()> {
    for table in nccl_log::read(&source(bytes)?).ok()?.tables {
        std::hint::black_box((
            table.unreached_size(),
            table.hosts(),
            table.ranks(),
            table.possible_ops().ok(),
        ));
    }
    Some(())
}

/// Measured delays.
pub fn delays(bytes: &[u8]) -> Option<()> {
    let text = text::decode(bytes, "input").ok()?;
    crate::import::delays::parse(&text.content).ok().map(|_| ())
}

/// A Hugging Face `config.json`.
pub fn model(bytes: &[u8]) -> Option<()> {
    let text = text::decode(bytes, "input").ok()?;
    let model =
        hugging_face::parse(&text::tidied(&text.content), "input", 0, &mut Vec::new()).ok()?;
    model.check().ok()
}

/// A Chakra trace, whose halves are two ranks.
pub fn trace(bytes: &[u8]) -> Option<()> {
    let mut reader = chakra::Reader::default();
    let half = bytes.len().div_ceil(2).max(1);
    for rank in bytes.chunks(half) {
        reader.add_rank(rank).ok()?;
    }
    reader.finish().ok().map(|_| ())
}

/// PyTorch profiler traces, one for each rank, with a form feed between them.
pub fn profile(bytes: &[u8]) -> Option<()> {
    let mut reader = profiler::Reader::default();
    for file in text::decode(bytes, "input").ok()?.content.split('\x0c') {
        reader.add_file("input", file).ok()?;
    }
    let trace = reader.finish().ok()?;
    for nodes in &trace.ranks {
        for (index, node) in (0..).zip(nodes) {
            assert!(node.dependents.iter().all(|&later| later > index));
        }
    }
    let mut members = trace.groups.iter().flatten();
    assert!(members.all(|&rank| (rank as usize) < trace.ranks.len()));
    Some(())
}

/// A scenario, with its units, ranges, selectors and sweep.
pub fn scenario(bytes: &[u8]) -> Option<()> {
    let text = text::decode(bytes, "input").ok()?.content;
    // A scenario may name files, and the fuzzer must not roam the machine.
    let roams = ["\"/", "'/", "\n/", "..", "\\"]
        .iter()
        .any(|mark| text.contains(mark));
    if roams {
        return None;
    }
    let draft = Draft::from_text("input", &text).ok()?;
    std::hint::black_box(Grid::of(&draft).and_then(|grid| grid.draft(0)).is_ok());
    estimate(&draft.resolve().ok()?.scenario)
}

#[test]
fn each_entry_takes_a_sound_input_and_refuses_noise() {
    let config = br#"{"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2,
                      "n_positions": 32, "vocab_size": 100}"#;
    let row = b"  1048576 262144 float sum -1 100.0 10.49 18.35 0 100.0 10.49 18.35 0\n";
    assert!(model(config).is_some());
    assert!(scenario(b"include = 'dgx-a100'").is_some());
    assert!(cluster(b"SwitchName=leaf Nodes=host[1-4]").is_some());
    assert!(delays(b"1us").is_some());
    assert!(log(row).is_some());
    assert!(matrix(b"Nodes 2\nConnections 1\n0->1 start 0 size 9").is_some());
    assert!(sizes(b"10 50\n20 100").is_some());
    for entry in [
        cluster, delays, launch, log, matrix, model, profile, schedule, sizes, trace, scenario,
    ] {
        assert!(entry(b"\xff\xfe\x00 noise").is_none());
    }
}
