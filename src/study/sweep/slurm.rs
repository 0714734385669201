//! A sweep as a Slurm job array: each task runs one shard into the shared folder.

use super::{Store, Sweep, store, unfinished};
use crate::error::{Error, Result};
use crate::import::ranges;
use crate::study::Progress;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Slurm's default `MaxArraySize`, less one. More tasks would only load the scheduler.
const MOST_TASKS: usize = 1000;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Dead tasks beyond this many are only counted.
const MOST_REPORTED: usize = 10;
/// Options of `sbatch` that would replace the sweep's array or its script.
const RESERVED_OPTIONS: [&str; 3] = ["--array", "--wrap", "-a"];
/// These would keep `sbatch` from printing the job's id, which is all that it prints here.
const QUIET_OPTIONS: [&str; 2] = ["-Q", "--quiet"];

/// A job that Slurm has taken.
pub(crate) struct Job {
    pub(crate) id: u64,
    /// It is named if it is not the default one.
    cluster: Option<String>,
}

impl Job {
    /// With `--parsable`, the id stands alone or before `;cluster`. Sites print notices too.
    fn of_line(line: &str) -> Option<Self> {
        let mut fields = line.split(';').map(str::trim);
        Some(Self {
            id: fields.next()?.parse().ok()?,
            cluster: fields.next().map(str::to_owned),
        })
    }

    pub(crate) fn cancel_command(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("scancel -M {cluster} {}", self.id),
            None => format!("scancel {}", self.id),
        }
    }
}

/// The words that start `fabricsim` where it is no binary of its own, as under Python.
pub(crate) type Program = Vec<String>;

pub(crate) struct Submission {
    pub(crate) program: Option<Program>,
    /// The contents of the file that tells each task what to run a shard of.
    pub(crate) assignment: String,
    /// The user's options for `sbatch`.
    pub(crate) options: Vec<String>,
    /// The most tasks at once.
    pub(crate) throttle: Option<usize>,
    /// The most tasks in all.
    pub(crate) tasks: Option<usize>,
}

impl Submission {
    /// Runs the `missing` points and waits. Returns a line for each task that died.
    /// `on_submit` hears of the job at once.
    pub(crate) fn run(
        &self,
        sweep: &Sweep,
        store: &Store,
        missing: &[usize],
        on_submit: &(dyn Fn(&Job) + Sync),
        progress: Progress<'_>,
    ) -> Result<Vec<String>> {
        self.check_options()?;
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = self.tasks.unwrap_or(usize::MAX).min(sweep.grid.len());
        let shards = array_limit(&slurm_config(self.clusters())).min(wanted);
        if shards == 0 {
            return Err(Error::input(
                "this Slurm allows no job arrays; submit jobs that use --shard I/N instead",
            ));
        }
        let tasks: BTreeSet<usize> = missing.iter().map(|point| point % shards).collect();
        let logs = store.log_folder()?;
        let files_before = store.file_count();
        let on_poll = || {
            let finished = store.file_count().saturating_sub(files_before);
            progress(finished as f64 / missing.len() as f64)
        };
        let assignment = logs.join(format!("{}.assignment", store::hash(&self.assignment)));
        unfinished::write(&assignment, self.assignment.as_bytes())?;
        let sbatch = self.sbatch(&tasks, &logs);
        let job = submit(
            sbatch,
            &self.script(&assignment, shards)?,
            on_submit,
            &on_poll,
        )?;

        let dead_tasks: BTreeSet<usize> = missing
            .iter()
            .filter(|&&point| sweep.record(store, point).is_none())
            .map(|point| point % shards)
            .collect();
        Ok(dead_task_warnings(job, &dead_tasks, &logs))
    }

    /// The clusters that `-M` names, with commas between them.
    fn clusters(&self) -> Option<&str> {
        let mut options = self.options.iter().map(String::as_str);
        while let Some(option) = options.next() {
            if option == "-M" || option == "--clusters" {
                return options.next();
            }
            let joined = option.strip_prefix("--clusters=");
            if let Some(names) = joined.or(option.strip_prefix("-M")) {
                return Some(names);
            }
        }
        None
    }

    fn check_options(&self) -> Result<()> {
        for option in &self.options {
            if RESERVED_OPTIONS.iter().any(|name| option.starts_with(name)) {
                return Err(Error::input(format!(
                    "the sweep makes the array itself; drop `{option}`, and limit running tasks \
                     with --jobs"
                )));
            }
        }
        Ok(())
    }

    fn sbatch(&self, tasks: &BTreeSet<usize>, logs: &Path) -> Command {
        // Slurm reads `%` in a file name as the start of a pattern.
        let logs = logs.display().to_string().replace('%', "%%");
        let throttle = match self.throttle {
            Some(most) => format!("%{most}"),
            None => String::new(),
        };
        let mut sbatch = Command::new("sbatch");
        sbatch.args(["--parsable", "--wait", "--job-name=fabricsim"]);
        sbatch.arg(format!("--output={logs}/%A_%a.log"));
        let is_quiet = |option: &&String| QUIET_OPTIONS.contains(&option.as_str());
        sbatch.args(self.options.iter().filter(|option| !is_quiet(option)));
        let tasks: Vec<usize> = tasks.iter().copied().collect();
        sbatch.arg(format!("--array={}{throttle}", ranges(&tasks)));
        sbatch
    }

    /// The shell script that each task runs.
    fn script(&self, assignment: &Path, shards: usize) -> Result<String> {
        let unknown = |error| {
            Error::input(format!(
                "cannot tell Slurm where this program runs: {error}"
            ))
        };
        let program = match &self.program {
            Some(words) => words.clone(),
            None => vec![
                std::env::current_exe()
                    .map_err(unknown)?
                    .display()
                    .to_string(),
            ],
        };
        let folder = std::env::current_dir().map_err(unknown)?;
        let folder = quoted(&folder.to_string_lossy());
        let arguments = ["task".to_owned(), assignment.display().to_string()];
        let words = program.iter().chain(&arguments);
        let command = words.map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
        Ok(format!(
            "#!/bin/sh\ncd {folder} && exec {command} \
             --shard \"$SLURM_ARRAY_TASK_ID/{shards}\" --jobs \"${{SLURM_CPUS_ON_NODE:-1}}\"\n"
        ))
    }
}

/// Returns the job's id once all its tasks have ended.
fn submit(
    mut sbatch: Command,
    script: &str,
    on_submit: &(dyn Fn(&Job) + Sync),
    on_poll: &dyn Fn() -> Result<()>,
) -> Result<u64> {
    sbatch.stdin(Stdio::piped());
    sbatch.stdout(Stdio::piped());
    sbatch.stderr(Stdio::piped());
    let mut child = sbatch.spawn().map_err(|error| {
        Error::input(format!(
            "cannot start sbatch: {error}; run this on a Slurm login node, or use --shard I/N"
        ))
    })?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let stdout = child.stdout.take().expect("it is piped");
    let stderr = child.stderr.take().expect("it is piped");
    std::thread::scope(|scope| {
        let job = scope.spawn(|| read_job_id(stdout, on_submit));
        let complaint = scope.spawn(|| std::io::read_to_string(stderr).unwrap_or_default());
        // An sbatch that refuses its options reads no script; its complaint says why.
        let _ = stdin.write_all(script.as_bytes());
        drop(stdin);
        wait(&mut child, on_poll)?;
        let job = job.join().ok().flatten();
        let complaint = complaint.join().unwrap_or_default();
        job.ok_or_else(|| refusal(complaint.trim()))
    })
}

fn refusal(complaint: &str) -> Error {
    let advice = if complaint.contains("MaxSubmit") || complaint.contains("job submit limit") {
        "; each task of the array counts as a job, so ask for fewer with --tasks"
    } else {
        ""
    };
    Error::input(format!("sbatch submitted nothing: {complaint}{advice}"))
}

fn wait(sbatch: &mut Child, on_poll: &dyn Fn() -> Result<()>) -> Result<()> {
    while matches!(sbatch.try_wait(), Ok(None)) {
        if let Err(error) = on_poll() {
            // Only the wait ends. Tasks that were submitted go on and store their points.
            let _ = sbatch.kill();
            let _ = sbatch.wait();
            return Err(error);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Reads what `sbatch` prints to its end, and returns the first id.
fn read_job_id(stdout: impl Read, on_submit: &dyn Fn(&Job)) -> Option<u64> {
    let mut first_id = None;
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        if let Some(job) = Job::of_line(&line) {
            on_submit(&job);
            first_id.get_or_insert(job.id);
        }
    }
    first_id
}

fn dead_task_warnings(job: u64, tasks: &BTreeSet<usize>, logs: &Path) -> Vec<String> {
    let mut warnings = Vec::new();
    for task in tasks.iter().take(MOST_REPORTED) {
        let reason = last_log_line(&logs.join(format!("{job}_{task}.log")));
        warnings.push(format!("Slurm task {job}_{task} died: {reason}"));
    }
    if tasks.len() > MOST_REPORTED {
        warnings.push(format!("{} more tasks died", tasks.len() - MOST_REPORTED));
    }
    warnings
}

fn last_log_line(log: &Path) -> String {
    let Ok(text) = crate::load::text::read(log) else {
        return "it left no log; was it cancelled, or can the nodes not reach this folder?"
            .to_owned();
    };
    let last = text
        .content
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or("it printed nothing");
    format!("{last} ({})", log.display())
}

/// What `scontrol show config` prints for each of these clusters, as far as it can be run.
fn slurm_config(clusters: Option<&str>) -> String {
    let config_of = |cluster: &str| {
        let mut scontrol = Command::new("scontrol");
        if !cluster.is_empty() {
            scontrol.args(["-M", cluster]);
        }
        let output = scontrol.args(["show", "config"]).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let names = clusters.unwrap_or_default().split(',');
    names.filter_map(config_of).collect()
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
    }

    #[test]
    fn another_cluster_is_found_however_it_is_named() {
        let cluster_in = |options: &str| {
            let submission = Submission {
                program: None,
                assignment: String::new(),
                options: options.split(' ').map(str::to_owned).collect(),
                throttle: None,
                tasks: None,
            };
            submission.clusters().map(str::to_owned)
        };
        for options in ["-M far", "-Mfar", "--clusters far", "-t 5 --clusters=far"] {
            assert_eq!(cluster_in(options).as_deref(), Some("far"), "{options}");
        }
        assert_eq!(cluster_in("--mem 5G"), None);
        let job = Job::of_line("17;far").unwrap();
        assert_eq!(job.cancel_command(), "scancel -M far 17");
    }
}
