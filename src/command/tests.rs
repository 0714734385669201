//! What a front end other than the command line relies on: documents in memory, and cancellation.

use super::documents::Destination;
use super::observer::Unobserved;
use super::*;
use crate::error::{Error, Result};
use crate::load::Draft;
use crate::units::{Bytes, Share};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const SCENARIO: &str = r#"
repeats = 2
node = { nic_bandwidth = "400Gbps" }
fabric = { kind = "fat-tree", nodes = 8, leaf_downlinks = 4, latency = "1us" }
impairment = { jitter = "2us" }
workload = { size = "1MiB" }
"#;

fn scenario() -> Draft {
    Draft::from_text("scenario", SCENARIO).unwrap()
}

/// Cancels once it has heard of progress a given number of times.
#[derive(Default)]
struct Canceller {
    patience: usize,
    progress_calls: AtomicUsize,
    open_stages: AtomicUsize,
    reports: AtomicUsize,
}

impl Canceller {
    fn after(patience: usize) -> Self {
        Self {
            patience,
            ..Self::default()
        }
    }
}

impl Observer for Canceller {
    fn is_cancelled(&self) -> bool {
        self.progress_calls.load(SeqCst) >= self.patience
    }

    fn stage_started(&self) {
        self.open_stages.fetch_add(1, SeqCst);
    }

    fn progress(&self, _share: f64) {
        self.progress_calls.fetch_add(1, SeqCst);
    }

    fn stage_ended(&self) {
        self.open_stages.fetch_sub(1, SeqCst);
    }

    fn report_ready(&self, _report: &Report) -> Result<()> {
        self.reports.fetch_add(1, SeqCst);
        Ok(())
    }
}

/// Cancels `command` before its work, and then in the middle of it.
#[track_caller]
fn assert_cancellable<T>(command: impl Fn(&dyn Observer) -> Result<T>) {
    for patience in [0, 1] {
        let observer = Canceller::after(patience);
        assert_eq!(command(&observer).err(), Some(Error::cancelled()));
        assert_eq!(observer.reports.load(SeqCst), 0);
        assert_eq!(observer.open_stages.load(SeqCst), 0);
    }
}

#[test]
fn a_cancelled_run_gives_no_report_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    assert_cancellable(|observer| {
        let mut request = run::Request::new(scenario());
        request.page = Some(Destination::Path(folder.path().join("page.html")));
        request.tables = Some(Destination::Path(folder.path().to_owned()));
        request.execute(observer)
    });
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_cancelled_study_gives_no_report() {
    assert_cancellable(|observer| {
        let request = bench::Request {
            scenario: scenario(),
            options: bench::Options {
                min_bytes: Some(Bytes(1024)),
                step_factor: Some(4),
                ..bench::Options::default()
            },
        };
        request.execute(observer)
    });
    assert_cancellable(|observer| {
        let request = explain::Request {
            options: explain::Options::default(),
            scenario: scenario(),
            page: None,
        };
        request.execute(observer)
    });
    assert_cancellable(|observer| {
        let request = compare::Request {
            a: compare::Side::new(scenario()),
            b: compare::Side::new(scenario()),
            page: None,
        };
        request.execute(observer)
    });
    assert_cancellable(|observer| {
        let request = plan::Request {
            scenario: scenario(),
            options: plan::Options {
                max_slowdown: Some(Share(0.05)),
                vary: Some("impairment.loss".to_owned()),
                ..plan::Options::default()
            },
            page: None,
        };
        request.execute(observer)
    });
    assert_cancellable(|observer| formulas::Request { page: None }.execute(observer));
}

fn sweep_into(folder: &Path, observer: &dyn Observer) -> Result<Output> {
    let mut scenario = scenario();
    scenario.set("sweep.seed", "[1, 2, 3, 4]")?;
    let request = sweep::Request {
        scenario,
        folder: Some(folder.to_owned()),
        runner: runner::Options {
            jobs: Some(1),
            ..runner::Options::default()
        },
        page: None,
    };
    request.execute(observer)
}

#[test]
fn a_cancelled_sweep_keeps_its_finished_points_and_no_others() {
    let whole = tempfile::tempdir().unwrap();
    let patient = Canceller::after(usize::MAX);
    sweep_into(whole.path(), &patient).unwrap();

    let stopped = tempfile::tempdir().unwrap();
    let halfway = Canceller::after(patient.progress_calls.load(SeqCst) / 2 + 1);
    let error = sweep_into(stopped.path(), &halfway).err();
    assert_eq!(error, Some(Error::cancelled()));
    assert!(!stopped.path().join("results.csv").exists());

    let resumed = sweep_into(stopped.path(), &Unobserved).unwrap();
    let json: serde_json::Value = serde_json::from_str(&resumed.report.json).unwrap();
    assert!((1..4).contains(&json["reused"].as_u64().unwrap()), "{json}");
    assert_eq!(json["failed"], 0);
    let table = |folder: &Path| std::fs::read_to_string(folder.join("results.csv")).unwrap();
    assert_eq!(table(stopped.path()), table(whole.path()));
}

#[test]
fn documents_in_memory_equal_those_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let mut to_disk = run::Request::new(scenario());
    to_disk.page = Some(Destination::Path(folder.path().join("report.html")));
    to_disk.timeline = Some(Destination::Path(folder.path().join("timeline.json")));
    to_disk.tables = Some(Destination::Path(folder.path().to_owned()));
    let on_disk = to_disk.execute(&Unobserved).unwrap().output;
    assert!(on_disk.documents.files.is_empty());

    let mut to_memory = run::Request::new(scenario());
    to_memory.page = Some(Destination::Memory);
    to_memory.timeline = Some(Destination::Memory);
    to_memory.tables = Some(Destination::Memory);
    // Request and result both cross threads, as they must in a server.
    let worker = std::thread::spawn(move || to_memory.execute(&Unobserved));
    let in_memory = worker.join().unwrap().unwrap().output;

    assert_eq!(in_memory.report.json, on_disk.report.json);
    let files = folder.path().read_dir().unwrap().count();
    assert_eq!(in_memory.documents.files.len(), files);
    for document in in_memory.documents.files {
        let file = std::fs::read(folder.path().join(document.name)).unwrap();
        assert!(file == document.contents, "{} differs", document.name);
    }
}
