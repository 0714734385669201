//! `import` of Megatron-LM's scripts and torchtitan's configurations.

use crate::common::{ask, assert_fails, call, number};
use serde_json::{Value, json};

const MODEL: &str = "--num-layers 16 --hidden-size 2048 --num-attention-heads 16 --vocab-size 32000 \
                     --seq-length 4096 --micro-batch-size 1 --bf16";

const SCRIPT: &str = r#"#!/bin/bash
#SBATCH -N4 --time=1:00:00
#SBATCH --gres=gpu:h100:4
SIZE=${1:-small}
: ${TP:=2}
case $SIZE in
  big | huge) LAYERS=64 ;;
  small) LAYERS=$(( (TP + 2) * 4 )) ;;
esac
MODEL=(
  --num-layers $LAYERS  # --num-layers 99
  "--hidden-size 2048" --num-attention-heads=16 \
  --vocab-size 32000 --seq-length 4096 --bf16 --save "$OUTPUT/run"
)
if [[ "$TP" -gt 1 && $SIZE == s* ]]; then
  MODEL+=(--sequence-parallel)
elif [ -z "$NOTHING" ]; then
  MODEL+=(--swiglu)
fi
[ $TP -eq 8 ] && MODEL+=(--tp-comm-overlap)
BATCH="--micro-batch-size 2 \
  --global-batch-size 64"
touch was-run
launch() {
  srun --time 5 bash -c "torchrun --nnodes $SLURM_NNODES pretrain_gpt.py $* 2>&1 | tee --append log"
}
cd "$(dirname "$0")" && launch "${MODEL[@]}" $BATCH --tensor-model-parallel-size ${TP}
"#;

const TITAN: &str = r#"
[model]
name = "llama3"
flavor = "8B"
[training]
local_batch_size = 4
seq_len = 8192
[parallelism]
data_parallel_shard_degree = 8
data_parallel_replicate_degree = 2
"#;

/// The scenario and the warnings.
#[track_caller]
pub(super) fn imported(file: &str, args: &[&str]) -> (String, String) {
    let output = call("import", file, &[&["--gpu=h100"], args].concat());
    let [scenario, warnings] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{warnings}");
    (scenario, warnings)
}

#[track_caller]
fn assert_workload(file: &str, args: &[&str], want: Value) {
    let shown = ask("show", &imported(file, args).0, &[]);
    for (key, value) in want.as_object().unwrap() {
        let got = match key.as_str() {
            "gpus" => &shown["inventory"]["gpus"],
            _ => shown["settings"]["workload"][0]
                .pointer(&format!("/{key}"))
                .unwrap_or(&Value::Null),
        };
        assert_eq!(got, value, "{key} of {file}");
    }
}

#[test]
fn a_script_is_followed_and_never_run() {
    let want = json!({
        "gpus": 16, "tp": 2, "sequence_parallel": true, "tp_overlap": false, "micro_batch": 2,
        "global_batch": 64, "model/layers": 16, "model/hidden": 2048, "model/gated": false
    });
    assert_workload(SCRIPT, &[], want.clone());
    assert_workload(
        &format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")),
        &[],
        want,
    );
    assert_eq!(
        imported(SCRIPT, &["--network=roce"])
            .1
            .matches("warning")
            .count(),
        0
    );

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("job.sh"), SCRIPT).unwrap();
    crate::common::fabricsim(folder.path())
        .args(["import", "job.sh"])
        .assert()
        .success();
    assert!(!folder.path().join("was-run").exists());
}

#[test]
fn every_way_to_calculate_a_degree_is_followed() {
    let ways = [
        "TP=1; ((TP*=4))",
        "TP=3; ((TP++))",
        "A=2; ((TP = A * 2))",
        "A=2; let TP=A*2",
        "A=8; TP=`expr $A / 2`",
        "A=2; TP=$(expr $A \\* 2)",
        "declare -i TP=2*2",
        "f() { shift; TP=$1; }; f 2 4",
    ];
    for way in ways {
        let script = format!(
            "{way}\npython train.py {MODEL} `# degrees` \\\n --tensor-model-parallel-size $TP"
        );
        assert_workload(&script, &[], json!({ "tp": 4 }));
    }
}

#[test]
fn every_launcher_gives_its_gpus() {
    let launchers = [
        ("#SBATCH --gpus-per-node=8\nsrun -N 2 -n 8 python", 8),
        ("#SBATCH --nodes=4\n#SBATCH --ntasks=16\nsrun python", 16),
        (
            "#SBATCH -N 4\n#SBATCH --ntasks-per-node=1\nsrun torchrun --nproc_per_node 2",
            8,
        ),
        ("deepspeed --include localhost:0,1,2,3", 4),
        ("CUDA_VISIBLE_DEVICES=0,1 deepspeed", 2),
        ("mpirun -np 32 -npernode 8 python", 32),
    ];
    for (launcher, gpus) in launchers {
        assert_workload(
            &format!("{launcher} train.py {MODEL}"),
            &[],
            json!({ "gpus": gpus }),
        );
    }
    let quoted = format!(
        "export RUN='torchrun --nnodes 3' JOB='train.py {MODEL}'\nsrun bash -c '$RUN $JOB'"
    );
    assert_workload(&quoted, &[], json!({ "gpus": 24 }));
}

#[test]
fn megatrons_defaults_apply() {
    let want = json!({
        "gradient_bits": 32, "zero": 0, "overlap": false, "cp_exchange": "ring", "flash_attention": true,
        "global_batch": 1, "model/tied_embeddings": true, "model/mlp_width": 8192, "model/vocab": 32256
    });
    let degrees = "--context-parallel-size 2 --tensor-model-parallel-size 4";
    assert_workload(&format!("{MODEL} {degrees}"), &[], want);
    let more = "--swiglu --grad-reduce-in-bf16 --num-experts 8 --moe-layer-freq '([0]*14 + [1]*2)'";
    let want = json!({ "gradient_bits": 16, "model/mlp_width": 5440, "model/top_k": 2, "model/expert_layers": [14, 15] });
    assert_workload(&format!("{MODEL}\n# a comment\n{more}"), &[], want);
}

#[test]
fn a_llama_of_flags_has_its_parameters() {
    let llama = "--ffn-hidden-size 8192 --swiglu --untie-embeddings-and-output-weights \
                 --disable-bias-linear --normalization RMSNorm --position-embedding-type rope";
    let result = ask(
        "estimate",
        &imported(&format!("{MODEL} {llama}"), &[]).0,
        &[],
    );
    let layer = 4.0 * 2048.0 * 2048.0 + 3.0 * 2048.0 * 8192.0 + 2.0 * 2048.0;
    assert_eq!(
        number(&result["training"]["parameters"]),
        16.0 * layer + 2.0 * 32000.0 * 2048.0 + 2048.0
    );
}

#[test]
fn every_way_to_divide_the_layers_is_read() {
    let ways = [
        (
            "--num-layers-per-virtual-pipeline-stage 2",
            json!({ "virtual_stages": 2, "pp_overlap": true }),
        ),
        (
            "--decoder-last-pipeline-num-layers 1",
            json!({ "stage_layers": [5, 5, 5, 1] }),
        ),
        (
            "--num-layers 14 --account-for-embedding-in-pipeline-split --account-for-loss-in-pipeline-split",
            json!({ "stage_layers": [3, 4, 4, 3] }),
        ),
        (
            "--pipeline-model-parallel-layout 'Et*3|(tt|)*6,tL'",
            json!({ "virtual_stages": 2, "stage_layers": [3, 2, 2, 2, 2, 2, 2, 1] }),
        ),
        (
            "--recompute-granularity full --recompute-method block --recompute-num-layers 1",
            json!({ "recompute": "full", "recompute_share": "25%" }),
        ),
    ];
    for (flags, want) in ways {
        let pipeline = "--global-batch-size 16 --pipeline-model-parallel-size 4";
        assert_workload(&format!("{MODEL} {pipeline} {flags}"), &[], want);
    }
}

#[test]
fn what_is_not_understood_is_named() {
    let script = format!(
        "if [ \"$FAST\" = 1 ]; then MORE=--swiglu; else MORE=; fi\n\
         torchrun --nnodes $WORLD train.py {MODEL} --lr 1e-4 --optimizer-cpu-offload $MORE $EXTRA_ARGS"
    );
    let (_, warnings) = imported(&script, &[]);
    for name in ["--optimizer-cpu-offload", "$FAST", "$WORLD", "$EXTRA_ARGS"] {
        assert!(warnings.contains(name), "{name}: {warnings}");
    }
    assert!(!warnings.contains("--lr"));
    let script = format!("source sizes.sh\npython train.py {MODEL} \\\n # --fp16 \\\n --swiglu");
    let (_, warnings) = imported(&script, &[]);
    assert!(
        warnings.contains("sizes.sh") && warnings.contains("`--swiglu` in line 4"),
        "{warnings}"
    );

    let refusals = [
        (
            "--tensor-model-parallel-size $TP",
            "scenario.toml:2: --tensor-model-parallel-size needs `$TP`",
        ),
        ("--global-batch-size $((N * 2))", "N * 2"),
        ("--global-batch-size $(cat batch)", "cat batch"),
        ("--tensor-model-parallel-size 3", "does not divide"),
        ("--pipeline-model-parallel-size 0", "from 1"),
        ("--seq-length", "lacks its value"),
        ("\"", "shell syntax"),
        ("; f() { f; }; f", "passes a limit"),
        (
            "; A=xx; for i in 1 2 3; do for j in 1 2 3 4 5 6 7 8; do A=$A$A; done; done",
            "passes a limit",
        ),
    ];
    for (more, words) in refusals {
        let script = format!("python train.py {MODEL} \\\n {more}");
        assert_fails(&call("import", &script, &[]), 2, &[words]);
    }
}

#[test]
fn torchtitans_defaults_apply() {
    let want = json!({
        "gpus": 16, "global_batch": 64, "micro_batch": 4, "zero": 3, "shard_group": 8, "overlap": true,
        "gradient_bits": 32, "recompute": "full", "recompute_share": "50%", "stack": "typical"
    });
    assert_workload(TITAN, &[], want);
    let pipeline = "pipeline_parallel_degree = 2\npipeline_parallel_schedule = 'Interleaved1F1B'\n\
                    tensor_parallel_degree = 2\n[activation_checkpoint]\nselective_ac_option = 'op'";
    // The embedding and the head each count as one of 34 layers: 9, 9, 8 and 8 in a chunk.
    let want = json!({
        "gpus": 64, "micro_batch": 1, "zero": 1, "stage_layers": [8, 9, 8, 7], "recompute": "operations",
        "sequence_parallel": true
    });
    assert_workload(&format!("{TITAN}{pipeline}"), &[], want);
    let open_ended = TITAN.replace("shard_degree = 8", "shard_degree = -1");
    assert_workload(
        &open_ended,
        &["--nodes=8"],
        json!({ "global_batch": 256, "shard_group": 32 }),
    );

    let offloading = TITAN.replace("seq_len", "enable_cpu_offload = true\nseq_len");
    assert!(
        imported(&offloading, &[])
            .1
            .contains("training.enable_cpu_offload")
    );
    assert_fails(
        &call("import", &TITAN.replace("8B", "9B"), &[]),
        2,
        &[":4:", "9B", "405B"],
    );
    assert_fails(&call("import", TITAN, &["--nodes=3"]), 2, &["need 16 GPUs"]);
}

#[test]
fn torchtitans_models_have_the_sizes_in_their_names() {
    let models = [
        ("llama3", "8B", 8.03),
        ("llama3", "70B", 70.55),
        ("llama3", "405B", 405.85),
        ("llama2", "7B", 6.74),
        ("llama2", "13B", 13.02),
        ("llama2", "70B", 68.98),
        ("llama4", "17bx16e", 107.8),
        ("llama4", "17bx128e", 400.7),
        ("deepseek_v3", "16B", 15.7),
        ("deepseek_v3", "236B", 235.7),
        ("deepseek_v3", "671B", 671.0),
        ("qwen3", "0.6B", 0.596),
        ("qwen3", "1.7B", 1.72),
        ("qwen3", "4B", 4.02),
        ("qwen3", "8B", 8.19),
        ("qwen3", "14B", 14.8),
        ("qwen3", "32B", 32.8),
        ("qwen3", "30B-A3B", 30.5),
        ("qwen3", "235B-A22B", 235.1),
        ("gpt_oss", "20b", 20.9),
        ("gpt_oss", "120b", 116.8),
    ];
    for (name, flavor, billions) in models {
        let (scenario, _) = imported(&TITAN.replace("llama3", name).replace("8B", flavor), &[]);
        let parameters = &ask("estimate", &scenario, &[])["training"]["parameters"];
        crate::common::assert_near(number(parameters), billions * 1e9, 0.005);
    }
}

#[test]
fn a_frameworks_name_gets_our_key_as_its_hint() {
    let hints = [
        ("vpp", "`virtual_stages`"),
        ("tensor-model-parallel-size", "`tp`"),
        ("num_layers", "`workload.model.layers`"),
        ("model.hidden_size", "`hidden`"),
        ("dp", "GPUs that tp, pp and cp leave"),
    ];
    for (name, hint) in hints {
        let output = call(
            "estimate",
            "include = 'dgx-h100'",
            &[&format!("--set=workload.{name}=2")],
        );
        assert_fails(&output, 2, &[hint]);
    }
}
