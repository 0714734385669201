//! Model files, and layouts that cannot be.

use super::{GPT, SEVEN_B, flags, words};
use crate::common::{assert_fails, call, fabricsim, number};
use std::process::Output;

pub(super) fn estimate(config: &[u8]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("job/mine")).unwrap();
    std::fs::write(folder.path().join("job/mine/config.json"), config).unwrap();
    let scenario = GPT.replace("model = ", "model = \"mine\" # ");
    std::fs::write(folder.path().join("job/scenario.toml"), scenario).unwrap();
    fabricsim(folder.path())
        .args(["estimate", "job/scenario.toml", "--json"])
        .output()
        .unwrap()
}

#[test]
fn hugging_face_configs_give_their_parameter_counts() {
    let configs = [
        (
            r#"{"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024, "n_inner": null,
             "vocab_size": 50257}"#,
            124_439_808.0,
        ),
        // With a byte-order mark, and without its 7,168 weights of query and key norms.
        (
            "\u{feff}{\"model_type\": \"qwen3\", \"num_hidden_layers\": 28, \"hidden_size\": 1024, \"head_dim\": 128,
          \"num_attention_heads\": 16, \"num_key_value_heads\": 8, \"intermediate_size\": 3072, \"vocab_size\": 151936,
          \"rms_norm_eps\": 1e-6, \"tie_word_embeddings\": true}",
            596_049_920.0 - 7168.0,
        ),
        (
            r#"{"text_config": {"model_type": "mixtral", "num_hidden_layers": 32, "hidden_size": 4096, "rms_norm_eps": 0,
             "num_attention_heads": 32, "num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 32000,
             "num_local_experts": 8, "num_experts_per_tok": 2}}"#,
            46_702_792_704.0,
        ),
        // Without its 14,848 router biases.
        (
            r#"{"model_type": "deepseek_v3", "num_hidden_layers": 61, "hidden_size": 7168, "num_attention_heads": 128,
             "intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
             "num_experts_per_tok": 8, "first_k_dense_replace": 3, "kv_lora_rank": 512, "q_lora_rank": 1536,
             "qk_rope_head_dim": 64, "v_head_dim": 128, "vocab_size": 129280, "rms_norm_eps": 1e-6}"#,
            671_026_419_200.0 - 14_848.0,
        ),
    ];
    for (config, count) in configs {
        let result: serde_json::Value =
            serde_json::from_slice(&estimate(config.as_bytes()).stdout).unwrap();
        assert_eq!(number(&result["training"]["parameters"]), count);
    }
}

#[test]
fn a_pasted_config_reads_like_the_clean_one() {
    let clean = r#"{"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_positions": 1024, "vocab_size": 50257}"#;
    let expected = estimate(clean.as_bytes());
    assert!(expected.status.success());
    for pasted in [
        format!("```json\n{clean}\n```"),
        format!("Our model\n\n$ cat config.json\n{clean}\nme@login1:~$ "),
    ] {
        assert_eq!(
            estimate(pasted.as_bytes()).stdout,
            expected.stdout,
            "{pasted}"
        );
    }
}

#[test]
fn a_config_that_cannot_be_used_is_named() {
    assert_fails(
        &estimate(b"{\n\"model_type\": "),
        2,
        &["config.json", "line 2"],
    );
    assert_fails(
        &estimate(br#"{"model_type": "t5"}"#),
        2,
        &["config.json", "t5"],
    );
    assert_fails(
        &estimate(br#"{"model_type": "llama", "num_hidden_layers": -2}"#),
        2,
        &["num_hidden_layers"],
    );
}

#[test]
fn impossible_settings_are_refused_with_a_way_out() {
    let cases: [(&str, &str, &[&str]); 13] = [
        (GPT, "tp=3", &["workload.tp", "divide", "2 and 4"]),
        (GPT, "fabric.nodes=12 tp=6", &["32 heads", "is 4"]),
        (GPT, "pp=3", &["workload.pp", "2 and 4"]),
        (GPT, "global_batch=10", &["global_batch", "8 and 12"]),
        (
            GPT,
            "pp=4 virtual_stages=2 global_batch=6",
            &["interleaving", "4 and 8"],
        ),
        (GPT, "pp=2 stage_layers=[1,2]", &["32 layers"]),
        (GPT, "ep=2", &["no experts"]),
        (GPT, "tp=0", &["out of range"]),
        (GPT, "model=lama3-70b", &["did you mean `llama3-70b`"]),
        (
            GPT,
            "tp=4 global_batch=4000000",
            &["limit", "micro-batches"],
        ),
        (SEVEN_B, "tp=2", &["`model`"]),
        (SEVEN_B, "overlap=true bucket=1", &["limit", "buckets"]),
        (SEVEN_B, "straggler.slowdown=0.2", &["1.2"]),
    ];
    for (scenario, settings, expected) in cases {
        assert_fails(
            &call("run", scenario, &words(&flags(settings))),
            2,
            expected,
        );
    }
}

#[test]
fn shown_settings_read_back() {
    let shown = call("show", GPT, &["--set", "workload.model=deepseek-v3"]).stdout;
    let again = call("show", &String::from_utf8_lossy(&shown), &[]).stdout;
    assert!(String::from_utf8_lossy(&shown).contains("kv_rank = 512") && shown == again);
}
