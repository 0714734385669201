//! A sweep as a Slurm job array: each task runs one shard into the shared folder.

use super::{Store, Sweep};
use crate::error::{Error, Result};
use crate::study::Progress;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// Slurm's default `MaxArraySize`, less one. More tasks would only load the scheduler.
const MOST_TASKS: usize = 1000;
const POLL: std::time::Duration = std::time::Duration::from_millis(500);
const MOST_REPORTED: usize = 10;

pub(crate) struct Submission<'a> {
    /// The arguments of `fabricsim` that run the whole sweep.
    pub(crate) arguments: Vec<String>,
    /// The user's options for `sbatch`.
    pub(crate) options: &'a [String],
    /// The most tasks at once.
    pub(crate) throttle: Option<usize>,
}

impl Submission<'_> {
    /// Runs the `missing` points and waits. Returns a line for each task that died. `on_submit` gets the job's id.
    pub(crate) fn run(
        &self,
        sweep: &Sweep,
        store: &Store,
        missing: &[usize],
        on_submit: &(dyn Fn(&str) + Sync),
        progress: Progress<'_>,
    ) -> Result<Vec<String>> {
        let is_ours = |option: &&String| {
            ["--array", "--wrap", "-a"]
                .iter()
                .any(|ours| option.starts_with(ours))
        };
        if let Some(option) = self.options.iter().find(is_ours) {
            let message = format!(
                "the sweep makes the array itself; drop `{option}`, and limit running tasks with --jobs"
            );
            return Err(Error::input(message));
        }
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let config = Command::new("scontrol")
            .args(["show", "config"])
            .output()
            .map(|output| output.stdout);
        let shards = array_limit(&String::from_utf8_lossy(&config.unwrap_or_default()))
            .min(sweep.grid.len());
        if shards == 0 {
            return Err(Error::input(
                "this Slurm allows no job arrays; submit jobs that use --shard I/N instead",
            ));
        }
        let tasks_of = |points: &[usize]| {
            points
                .iter()
                .map(|point| point % shards)
                .collect::<BTreeSet<usize>>()
        };
        let (logs, before) = (store.log_folder()?, store.entries());
        let throttle = self
            .throttle
            .map(|most| format!("%{most}"))
            .unwrap_or_default();
        let mut sbatch = Command::new("sbatch");
        sbatch.args(["--parsable", "--wait", "--job-name=fabricsim"]);
        sbatch.arg(format!(
            "--output={}/%A_%a.log",
            logs.display().to_string().replace('%', "%%")
        ));
        sbatch
            .args(self.options)
            .arg(format!("--array={}{throttle}", ranges(&tasks_of(missing))));
        let on_poll =
            || progress(store.entries().saturating_sub(before) as f64 / missing.len() as f64);
        let job = submit(sbatch, &self.script(shards)?, on_submit, &on_poll)?;

        let left: Vec<usize> = missing
            .iter()
            .copied()
            .filter(|&point| sweep.record(store, point).is_none())
            .collect();
        let dead = tasks_of(&left);
        let obituary = |task: &usize| {
            format!(
                "Slurm task {job}_{task} died: {}",
                last_words(&logs.join(format!("{job}_{task}.log")))
            )
        };
        let more = (dead.len() > MOST_REPORTED)
            .then(|| format!("{} more tasks died", dead.len() - MOST_REPORTED));
        Ok(dead
            .iter()
            .take(MOST_REPORTED)
            .map(obituary)
            .chain(more)
            .collect())
    }

    fn script(&self, shards: usize) -> Result<String> {
        let unknown = |error| {
            Error::input(format!(
                "cannot tell Slurm where this program runs: {error}"
            ))
        };
        let (program, folder) = (
            std::env::current_exe().map_err(unknown)?,
            std::env::current_dir().map_err(unknown)?,
        );
        let [program, folder] = [program, folder].map(|path| quoted(&path.to_string_lossy()));
        let arguments: Vec<String> = self
            .arguments
            .iter()
            .map(|argument| quoted(argument))
            .collect();
        let share = format!(
            "--shard \"$SLURM_ARRAY_TASK_ID/{shards}\" --jobs \"${{SLURM_CPUS_ON_NODE:-1}}\""
        );
        Ok(format!(
            "#!/bin/sh\ncd {folder} && exec {program} {} {share}\n",
            arguments.join(" ")
        ))
    }
}

/// Returns the job's id once all its tasks have ended.
fn submit(
    mut sbatch: Command,
    script: &str,
    on_submit: &(dyn Fn(&str) + Sync),
    on_poll: &dyn Fn() -> Result<()>,
) -> Result<String> {
    let child = sbatch
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.map_err(|error| {
        Error::input(format!(
            "cannot start sbatch: {error}; run this on a Slurm login node, or use --shard I/N"
        ))
    })?;
    let (mut input, output, mut errors) = (|| {
        Some((
            child.stdin.take()?,
            child.stdout.take()?,
            child.stderr.take()?,
        ))
    })()
    .expect("all three are piped");
    let (job, complaint) = std::thread::scope(|scope| {
        let job = scope.spawn(|| {
            // Sites print notices too. With `--parsable`, the id stands alone or before `;cluster`.
            let ids = BufReader::new(output).lines().map_while(|line| line.ok());
            let ids = ids.filter_map(|line| line.split(';').next()?.trim().parse::<u64>().ok());
            ids.map(|id| id.to_string())
                .inspect(|id| on_submit(id))
                .reduce(|first, _| first)
        });
        let complaint = scope.spawn(move || {
            let mut text = String::new();
            errors
                .read_to_string(&mut text)
                .map(|_| text)
                .unwrap_or_default()
        });
        // An sbatch that refuses its options reads no script; its complaint says why.
        let _ = input.write_all(script.as_bytes());
        drop(input);
        while matches!(child.try_wait(), Ok(None)) {
            if let Err(error) = on_poll() {
                // Only the wait ends. Tasks that were submitted go on and store their points.
                let _ = child.kill();
                let _ = child.wait();
                return Err(error);
            }
            std::thread::sleep(POLL);
        }
        Ok((
            job.join().ok().flatten(),
            complaint.join().unwrap_or_default(),
        ))
    })?;
    job.ok_or_else(|| Error::input(format!("sbatch submitted nothing: {}", complaint.trim())))
}

fn last_words(log: &Path) -> String {
    let Ok(text) = crate::load::text::read(log) else {
        return "it left no log; was it cancelled, or can the nodes not reach this folder?"
            .to_owned();
    };
    let last = text
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or("it printed nothing");
    format!("{last} ({})", log.display())
}

/// The most tasks in one array, from `scontrol show config`.
fn array_limit(config: &str) -> usize {
    let config = config.replace(' ', "").to_lowercase();
    let settings = config
        .split(['\n', ','])
        .filter_map(|setting| setting.rsplit_once('='));
    let limits = settings
        .filter(|(name, _)| name.ends_with("maxarraysize") || name.ends_with("max_array_tasks"));
    limits
        .filter_map(|(_, limit)| limit.parse().ok())
        .fold(MOST_TASKS, usize::min)
}

/// Such as `0-3,7`.
fn ranges(tasks: &BTreeSet<usize>) -> String {
    let tasks: Vec<usize> = tasks.iter().copied().collect();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    tasks
        .chunk_by(|a, b| a + 1 == *b)
        .map(range)
        .collect::<Vec<_>>()
        .join(",")
}

/// One word for a POSIX shell, whatever is in it.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_of_slurms_two_limits_holds() {
        assert_eq!(
            array_limit("MaxArraySize            = 101\nMaxJobCount = 5\n"),
            101
        );
        assert_eq!(
            array_limit(
                "MaxArraySize = 101\nSchedulerParameters = max_array_tasks=7,bf_interval=3\n"
            ),
            7
        );
        assert_eq!(
            array_limit("SchedulerParameters = bf_interval=3,max_array_tasks=7\n"),
            7
        );
        assert_eq!(ranges(&[0, 1, 2, 3, 7, 9, 10].into()), "0-3,7,9-10");
    }
}
