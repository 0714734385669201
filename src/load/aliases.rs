//! What training frameworks call the keys of a workload and of its model.

/// Each of our keys, with its names in Megatron-LM, NeMo, torchtitan, DeepSpeed and Hugging Face.
#[rustfmt::skip]
const ALIASES: [(&str, &str); 34] = [
    ("tp", "tensor_model_parallel_size tensor_parallel_size tensor_parallel_degree tensor_parallel tp_size"),
    ("pp", "pipeline_model_parallel_size pipeline_parallel_size pipeline_parallel_degree pipeline_parallel pp_size"),
    ("cp", "context_parallel_size context_parallel_degree context_parallel cp_size"),
    ("ep", "expert_model_parallel_size expert_parallel_size expert_parallel_degree expert_parallel ep_size"),
    ("expert_tp", "etp expert_tensor_parallel_size expert_tensor_parallel_degree"),
    ("virtual_stages", "vpp vp virtual_pipeline_model_parallel_size num_virtual_stages_per_pipeline_rank \
                        num_layers_per_virtual_pipeline_stage pipeline_parallel_layers_per_stage"),
    ("stage_layers", "pipeline_model_parallel_layout decoder_first_pipeline_num_layers decoder_last_pipeline_num_layers"),
    ("pipeline", "pipeline_parallel_schedule"),
    ("micro_batch", "mbs micro_batch_size local_batch_size train_micro_batch_size_per_gpu \
                     per_device_train_batch_size pipeline_parallel_microbatch_size"),
    ("global_batch", "gbs global_batch_size train_batch_size batch_size gradient_accumulation_steps num_microbatches"),
    ("sequence", "seq seq_len seq_length sequence_length max_seq_len"),
    ("sequence_parallel", "sp"),
    ("zero", "zero_stage zero_optimization fsdp use_distributed_optimizer distributed_optimizer \
              use_megatron_fsdp use_torch_fsdp2 data_parallel_sharding_strategy"),
    ("shard_group", "hsdp data_parallel_shard_degree data_parallel_replicate_degree dp_shard \
                     num_distributed_optimizer_instances"),
    ("recompute", "ac recompute_granularity recompute_activations activation_checkpoint \
                   activation_checkpointing gradient_checkpointing checkpoint_activations"),
    ("recompute_share", "recompute_num_layers recompute_method selective_ac_option"),
    ("overlap", "overlap_grad_reduce overlap_param_gather overlap_comm"),
    ("tp_overlap", "tp_comm_overlap enable_async_tensor_parallel"),
    ("pp_overlap", "overlap_p2p_comm overlap_p2p_communication"),
    ("ep_overlap", "overlap_moe_expert_parallel_comm"),
    ("cp_exchange", "cp_comm_type context_parallel_rotate_method"),
    ("expert_dispatch", "moe_token_dispatcher_type moe_enable_deepep expert_parallel_comm_backend"),
    ("precision", "dtype bf16 fp16 fp8 fp8_format mixed_precision_param"),
    ("gradient_bits", "grad_reduce_in_bf16 grad_reduce_in_fp32 accumulate_allreduce_grads_in_fp32 mixed_precision_reduce"),
    ("mtp_layers", "mtp mtp_num_layers num_nextn_predict_layers"),
    ("flash_attention", "use_flash_attn attention_backend"),
    ("model.layers", "num_layers n_layers n_layer num_hidden_layers"),
    ("model.hidden", "hidden_size dim d_model n_embd"),
    ("model.heads", "num_attention_heads num_heads n_heads n_head"),
    ("model.kv_heads", "num_query_groups num_key_value_heads n_kv_heads"),
    ("model.mlp_width", "ffn_hidden_size intermediate_size"),
    ("model.vocab", "vocab_size padded_vocab_size"),
    ("model.experts", "num_experts num_moe_experts num_local_experts n_routed_experts"),
    ("model.top_k", "moe_router_topk num_experts_per_tok"),
];
const DATA_PARALLEL: &str = "dp dp_size data_parallel data_parallel_size data_parallel_degree";

/// The advice for a framework's name in a table that takes the `known` keys.
pub(super) fn advice(unknown: &str, known: &[&str]) -> Option<String> {
    let name = unknown
        .trim_start_matches('-')
        .replace('-', "_")
        .to_lowercase();
    let is_among = |names: &str| names.split_whitespace().any(|alias| alias == name);
    if is_among(DATA_PARALLEL) {
        return Some(
            "data parallelism has no key, and takes the GPUs that tp, pp and cp leave".to_owned(),
        );
    }
    let (key, _) = ALIASES.iter().find(|(_, names)| is_among(names))?;
    let own = key.trim_start_matches("model.");
    Some(match known.contains(&own) {
        true => format!("did you mean `{own}`?"),
        false => format!("did you mean `workload.{key}`?"),
    })
}
