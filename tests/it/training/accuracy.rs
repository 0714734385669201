//! Published step times on DGX A100 clusters: Korthikanti et al. 2022 (arXiv 2205.05198), table 5.

use super::step_s;

const SCENARIO: &str = r#"
include = "dgx-a100"
workload = { kind = "training", sequence = 2048, tp = 8, model = { vocab = 51200 } }
"#;

/// Layers, hidden size, heads, stages, virtual stages, batch and micro-batch; then the seconds per step with full
/// recomputation, and with selective recomputation and sequence parallelism.
const RUNS: [([u32; 7], [f64; 2]); 4] = [
    ([48, 6144, 64, 1, 1, 4, 4], [1.42, 1.10]),
    ([96, 12_288, 96, 8, 3, 64, 1], [18.13, 13.75]),
    ([105, 20_480, 128, 35, 3, 280, 1], [49.05, 37.83]),
    ([128, 25_600, 160, 64, 1, 512, 1], [94.42, 71.49]),
];

#[test]
fn predictions_match_published_runs() {
    let mut errors = Vec::new();
    for (
        [
            layers,
            hidden,
            heads,
            pp,
            virtual_stages,
            batch,
            micro_batch,
        ],
        times_s,
    ) in RUNS
    {
        let settings = format!(
            "model.layers={layers} model.hidden={hidden} model.heads={heads} fabric.nodes={pp} pp={pp} \
             virtual_stages={virtual_stages} global_batch={batch} micro_batch={micro_batch}"
        );
        for (way, measured_s) in [
            "recompute=full",
            "recompute=selective sequence_parallel=true",
        ]
        .iter()
        .zip(times_s)
        {
            let simulated_s = step_s(SCENARIO, &format!("{settings} {way}"));
            println!("{layers} layers, {way}: {simulated_s:.2} s against {measured_s} s");
            errors.push((simulated_s / measured_s - 1.0).abs());
        }
    }
    assert!(
        errors.iter().sum::<f64>() / 8.0 <= 0.04 && errors.iter().all(|&error| error <= 0.1),
        "{errors:?}"
    );
}
