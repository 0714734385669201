//! A Megatron-LM launch script or list of arguments.
//!
//! The flags and their defaults are those of NVIDIA/Megatron-LM@d98e8a6, in
//! `megatron/training/arguments.py` and `megatron/core/transformer/transformer_config.py`.

mod model;
mod patterns;
mod size;
mod training;

use super::arguments::{Arguments, words};
use super::shell::{self, Command, Guess, Script, shown};
use super::{Job, Size};
use crate::error::Result;
use crate::import::Source;
use crate::import::cluster::Options;
use crate::import::source::{excerpt, pattern};
use wildmatch::WildMatch;

/// Flags that change neither a step's time nor its memory by much: those of data, logs, checkpoints,
/// the learning rate, initialization, numerics and single fused kernels.
const HARMLESS: &str = "\
    *log-* logging-* *-logging *tensorboard* *wandb* *one-logger* *ckpt* *checkpoint save* load* \
    *-save* *-load* eval-* exit-* profile* timing-* *timeout* *seed* finetune \
    *data-path* data-* *dataloader* *dataset* mock-data split num-workers *-file *-dir *tokenizer* \
    tiktoken-* *mmap* eod-* reset-* train-* *lr lr-* *-lr-* *warmup* *weight-decay* clip-grad adam-* \
    *init-* *initialization *loss-scal* hysteresis *dropout* *epsilon *-eps rotary-* *rope* yarn-* \
    mscale* *-fusion *layernorm* *layer-norm *layer-scaling *softmax* *-qkv-bias qk-* *gelu \
    squared-relu glu-linear-offset activation-func-* cross-entropy-* calculate-per-token-loss *check-for-* \
    manual-gc* empty-unused-* use-mcore-models enable-experimental distributed-backend local-rank \
    *batch-size-schedule rampup-batch-size override-* *-loss-coeff moe-router-* moe-grouped-gemm \
    moe-*-eps fp8-amax-* fp8-margin fp8-interval fp8-recipe fp4-recipe ddp-average-* ddp-pad-* \
    *cuda-graph* *rng* rerun-* *async-tensor-* use-nccl-ub fsdp-double-buffer *straggler* \
    *autoresume* disable-bf16-* tp-comm-* *main-grads-dtype master-* node-rank rdzv-*";

pub(super) fn is_script(source: &Source) -> bool {
    pattern!(r"--(num-layers|hidden-size|tensor-model-parallel-size|micro-batch-size)\b")
        .is_match(&source.text)
}

fn is_harmless(flag: &str) -> bool {
    let matches = |pattern| WildMatch::new(pattern).matches(flag);
    HARMLESS.split_whitespace().any(matches)
}

pub(super) fn read(source: &Source, options: &Options) -> Result<Job> {
    let directives = source
        .lines()
        .filter_map(|(_, text)| text.trim().strip_prefix("#SBATCH"));
    let directives = Vec::from_iter(directives).join(" ");
    let slurm = size::read(&directives, source);
    let script = follow(source, &slurm, options)?;
    let mut notes = Vec::new();
    let command = launch_command(source, &script, &mut notes)?;
    let all: Vec<&str> = words(&command.text).collect();
    // The launcher's own flags stand before the Python file, and a redirection ends Megatron-LM's.
    let first_own = all
        .iter()
        .position(|word| word.starts_with("--num-layers"))
        .unwrap_or(0);
    let start = all[..first_own]
        .iter()
        .rposition(|word| word.ends_with(".py"));
    let (launcher, own) = all.split_at(start.map_or(0, |start| start + 1));
    let is_end = |word: &&str| pattern!(r"^(\d?>|&>|\|&?$|&&?$|;$)").is_match(word);
    let own = own.iter().copied().take_while(|word| !is_end(word));
    let arguments = Arguments::new(source, command.line, own);

    let training = training::read(&arguments, &mut notes)?;
    let launcher = if launcher.is_empty() { &all } else { launcher }.join(" ");
    let unresolved_count = pattern!(r"--(nnodes|nproc.per.node)[ =](\S+)").captures_iter(&launcher);
    let missing = unresolved_count.filter_map(|found| shell::unresolved_name(&found[2]));
    for name in missing.chain(arguments.unresolved.iter().cloned()) {
        notes.push(format!(
            "`{name}` is left out, since the script does not resolve it"
        ));
    }
    let devices = script.variables.get("CUDA_VISIBLE_DEVICES");
    let devices = devices.map_or("", String::as_str);
    let size = size::read(
        &format!("{directives} {launcher} CUDA_VISIBLE_DEVICES={devices}"),
        source,
    );
    let [nodes, gpus_per_node] = size.settle(options, training.replica_gpus(), &mut notes);
    let training = training.on_gpus(nodes.saturating_mul(gpus_per_node));

    notes.extend(doubts(&script));
    let is_unknown = |flag: &&str| !is_harmless(flag) && !size::is_launchers(flag);
    let mut unknown: Vec<String> = Vec::new();
    for flag in arguments.unread().filter(is_unknown) {
        let flag = format!("--{}", shown(flag));
        unknown.extend((!unknown.contains(&flag)).then_some(flag));
    }
    if !unknown.is_empty() {
        let flags = unknown.join(", ");
        notes.push(format!(
            "these flags are not modelled, and may change the result: {flags}"
        ));
    }
    Ok(Job {
        framework: "Megatron-LM",
        training,
        nodes,
        gpus_per_node,
        notes,
    })
}

fn follow(source: &Source, slurm: &Size, options: &Options) -> Result<Script> {
    let text = source.text.replace("\r\n", "\n");
    // The parser refuses a comment in backticks, which people write between continued lines.
    let mut text = pattern!(r"`\s*#[^`\n]*`")
        .replace_all(&text, "")
        .into_owned();
    // A plain list of arguments has the syntax of an array's elements.
    if words(&text)
        .next()
        .is_some_and(|first| first.starts_with("--"))
    {
        text = format!("ARGUMENTS=( {text}\n); megatron ${{ARGUMENTS[@]}}");
    }
    let nodes = options.nodes.or(slurm.nodes);
    let gpus = options.gpus.map(|gpus| gpus as u32).or(slurm.gpus_per_node);
    let variables = [
        ("SLURM_NNODES", nodes),
        ("SLURM_JOB_NUM_NODES", nodes),
        ("SLURM_GPUS_ON_NODE", gpus),
        ("SLURM_GPUS_PER_NODE", gpus),
    ];
    let known = |(name, count): (_, Option<u32>)| Some((name, count?.to_string()));
    shell::read(
        source,
        &text,
        &Vec::from_iter(variables.into_iter().filter_map(known)),
    )
}

/// The first command that passes a model's size. Failing that, a command that prints the flags, and
/// then the variables that hold flags.
fn launch_command(source: &Source, script: &Script, notes: &mut Vec<String>) -> Result<Command> {
    let has_model =
        |command: &&Command| pattern!(r"--(num-layers|hidden-size)\b").is_match(&command.text);
    let prints = |command: &&Command| pattern!(r"^(echo|printf|cat|read) ").is_match(&command.text);
    let (printing, launching): (Vec<_>, Vec<_>) =
        script.commands.iter().filter(has_model).partition(prints);
    let of_flags = script
        .variables
        .values()
        .filter(|value| value.trim_start().starts_with("--"));
    let in_variables = Command {
        line: source.last_line(),
        text: Vec::from_iter(of_flags.cloned()).join(" "),
    };
    let commands = launching.iter().chain(&printing).copied();
    let Some(first) = commands.chain([&in_variables]).find(has_model) else {
        let mut message = "no command in the script passes --num-layers; add the line that starts \
                           Megatron-LM, and paste in any file that the script reads with `source`"
            .to_owned();
        if let Some(Guess {
            line, condition, ..
        }) = script.guesses.iter().find(|guess| may_matter(guess))
        {
            message += &format!("; the script does not resolve `{condition}` in line {line}");
        }
        let launch = script
            .commands
            .iter()
            .rfind(|command| command.text.contains(".py"));
        let own = launch.and_then(|command| command.text.rsplit(".py").next());
        if let Some(name) = own.and_then(shell::unresolved_name) {
            message += &format!("; the script does not resolve `{name}`");
        }
        return Err(source.fault(source.last_line(), message));
    };
    if launching.iter().any(|other| other.text != first.text) {
        notes.push("the script starts several jobs, and the first is imported".to_owned());
    }
    if launching.is_empty() {
        notes.push("the script starts no job, so the flags that it sets are imported".to_owned());
    }
    if let Some(file) = pattern!(r"\w*(bert|t5|mamba|vlm|multimodal)[\w/]*\.py").find(&first.text) {
        let file = file.as_str();
        notes.push(format!(
            "the model of {file} is taken as a plain decoder, which it is not"
        ));
    }
    Ok(first.clone())
}

/// Where the script may do other than what was read from it.
fn doubts(script: &Script) -> Vec<String> {
    let mut notes = Vec::new();
    for Guess {
        line, condition, ..
    } in script.guesses.iter().filter(|guess| may_matter(guess))
    {
        notes.push(format!(
            "assumed: `{condition}` in line {line} finds no file, argument or outside variable"
        ));
    }
    for Command { line, text } in &script.commands {
        let command = excerpt(&shown(text));
        if text.starts_with("--") {
            notes.push(format!(
                "`{command}` in line {line} is left out, as bash would leave it: a comment or a \
                 missing backslash ends the command before it"
            ));
        }
        let is_environment = pattern!(r"activate|conda|bashrc|profile|/env|venv").is_match(text);
        if pattern!(r"^(source|\.) ").is_match(text) && !is_environment {
            notes.push(format!(
                "`{command}` in line {line} is not followed; paste that file in if it sets flags \
                 or variables of the job"
            ));
        }
    }
    notes
}

/// Whether the statement sets a flag that counts, or a variable that such a flag may use.
fn may_matter(guess: &Guess) -> bool {
    let mut flags = pattern!(r"--([a-z][\w-]*)")
        .captures_iter(&guess.statement)
        .peekable();
    match flags.peek() {
        Some(_) => flags.any(|flag| !is_harmless(&flag[1])),
        None => pattern!(r"\w=").is_match(&guess.statement),
    }
}
