//! One GPU's operations, each with its stream, its launch and its transfers, and the host's calls
//! that make one stream wait for another.

use super::calls::{self, Groups};
use super::events::{Category, Event};
use crate::error::{Error, Result};
use crate::import::source::pattern;
use crate::import::workloads::trace_builder::Action;
use rustc_hash::{FxHashMap, FxHashSet};

/// Each operation is compared with the latest one of every stream.
const MAX_STREAMS: usize = 1024;

/// A kernel, copy or memset.
pub(super) struct Operation {
    /// The index in `traceEvents`.
    pub(super) event: usize,
    /// Streams are numbered from 0.
    pub(super) stream: usize,
    pub(super) start_ns: i64,
    pub(super) end_ns: i64,
    /// When the host launched the operation, if the trace has the call.
    pub(super) launch_ns: Option<i64>,
    /// The transfers of an NCCL kernel, which run side by side. It is `None` for computation.
    pub(super) transfers: Option<Vec<Action>>,
}

/// A call at `call_ns` that makes later work wait for the GPU.
pub(super) struct Wait {
    pub(super) call_ns: i64,
    /// The waiting stream. It is `None` if the host waits, or if the stream is not recorded.
    pub(super) stream: Option<usize>,
    /// The awaited stream, if it is recorded.
    pub(super) on_stream: Option<usize>,
    /// Only operations that were launched by this time are awaited.
    pub(super) launched_by_ns: i64,
}

pub(super) struct Timeline {
    /// In the order of their starts.
    pub(super) operations: Vec<Operation>,
    /// In the order of their calls.
    pub(super) waits: Vec<Wait>,
    pub(super) streams: usize,
    /// Whether the trace has any of the host's calls of CUDA.
    pub(super) has_host_calls: bool,
    /// The number of NCCL kernels that were launched before profiling began, and so have no size.
    pub(super) early_kernels: usize,
}

/// Events of one category, by the host's thread and in the order of their starts.
struct ByThread<'a>(FxHashMap<&'a str, Vec<&'a Event>>);

impl<'a> ByThread<'a> {
    fn new(events: impl Iterator<Item = &'a Event>) -> Self {
        let mut threads: FxHashMap<&str, Vec<&Event>> = FxHashMap::default();
        for event in events {
            threads.entry(&event.thread).or_default().push(event);
        }
        for events in threads.values_mut() {
            events.sort_by_key(|event| event.start_ns);
        }
        Self(threads)
    }

    /// The events of a thread that start after `after_ns` and by `until_ns`.
    fn between(&self, thread: &str, after_ns: i64, until_ns: i64) -> &[&'a Event] {
        let events = self.0.get(thread).map_or(&[][..], Vec::as_slice);
        let events = &events[..events.partition_point(|event| event.start_ns <= until_ns)];
        &events[events.partition_point(|event| event.start_ns <= after_ns)..]
    }

    /// The event during which `call` started, on the same thread.
    fn around(&self, call: &Event) -> Option<&'a Event> {
        let last = *self.between(&call.thread, i64::MIN, call.start_ns).last()?;
        (call.start_ns <= last.end_ns).then_some(last)
    }

    /// The first event that started during `outer`, on the same thread.
    fn within(&self, outer: &Event) -> Option<&'a Event> {
        self.between(&outer.thread, outer.start_ns - 1, outer.end_ns)
            .first()
            .copied()
    }
}

/// The host's side of the trace.
struct Host<'a> {
    /// The calls of CUDA, by their correlation ids.
    calls: FxHashMap<i64, &'a Event>,
    /// The lowest of those ids, which rise with each call.
    first_call: Option<i64>,
    /// The `record_param_comms` operators that describe a transfer.
    records: ByThread<'a>,
    labels: ByThread<'a>,
}

fn of_category(events: &[Event], category: Category) -> impl Iterator<Item = &Event> {
    events
        .iter()
        .filter(move |event| event.category == category)
}

fn is_nccl(kernel: &Event) -> bool {
    let has_name = pattern!(r"(?i)\b(?:[nr]ccl|msccl)\w*kernel").is_match(&kernel.name);
    kernel.category == Category::Kernel && has_name
}

impl<'a> Host<'a> {
    fn new(events: &'a [Event]) -> Self {
        let by_correlation = |call: &'a Event| Some((call.args.correlation.integer()?, call));
        let records = of_category(events, Category::CommsRecord);
        let calls: FxHashMap<i64, &Event> = of_category(events, Category::Runtime)
            .filter_map(by_correlation)
            .collect();
        Self {
            first_call: calls.keys().min().copied(),
            calls,
            records: ByThread::new(records.filter(|record| calls::recorded_call(record).is_some())),
            labels: ByThread::new(of_category(events, Category::NcclLabel)),
        }
    }

    fn launch_of(&self, event: &Event) -> Option<&'a Event> {
        self.calls.get(&event.args.correlation.integer()?).copied()
    }

    /// Whether this is an NCCL kernel without metadata that was launched before profiling began.
    /// The GPU lags behind the host, so a trace may start with such kernels of the previous step.
    fn is_early(&self, event: &Event) -> bool {
        let ids = event.args.correlation.integer().zip(self.first_call);
        ids.is_some_and(|(own, first)| own < first)
            && is_nccl(event)
            && calls::recorded_call(event).is_none()
    }

    /// The transfers of each NCCL kernel, by the kernel's index in `traceEvents`.
    fn transfers(
        &self,
        events: &[Event],
        groups: &mut Groups,
    ) -> Result<FxHashMap<usize, Vec<Action>>> {
        let mut kernels: Vec<&Event> = events.iter().filter(|event| is_nccl(event)).collect();
        kernels.sort_by_key(|kernel| {
            (
                self.launch_of(kernel).map(|call| call.start_ns),
                kernel.start_ns,
            )
        });
        let mut last_launches: FxHashMap<&str, i64> = FxHashMap::default();
        let mut transfers = FxHashMap::default();
        for kernel in kernels {
            let launch = self.launch_of(kernel);
            let previous_ns =
                launch.and_then(|call| last_launches.insert(&call.thread, call.start_ns));
            let actions =
                self.transfers_of(kernel, launch, previous_ns.unwrap_or(i64::MIN), groups)?;
            transfers.insert(kernel.index, actions);
        }
        Ok(transfers)
    }

    /// `previous_ns` is when the same thread launched its previous NCCL kernel.
    fn transfers_of(
        &self,
        kernel: &Event,
        launch: Option<&Event>,
        previous_ns: i64,
        groups: &mut Groups,
    ) -> Result<Vec<Action>> {
        if self.is_early(kernel) {
            return Ok(Vec::new());
        }
        let label = launch.and_then(|call| self.labels.around(call));
        let caller = launch.and_then(|call| self.records.around(call)).or(label);
        // NCCL may split one call into several kernels. The first stands for the whole call.
        if caller.is_some_and(|caller| caller.start_ns < previous_ns) {
            return Ok(Vec::new());
        }
        if let Some(call) = calls::recorded_call(kernel) {
            return Ok(vec![calls::from_metadata(kernel, call, label, groups)?]);
        }
        // The kernel of a batch, such as `batch_isend_irecv`, is launched after the batch's calls.
        let batch = launch.map_or(&[][..], |call| {
            self.records
                .between(&call.thread, previous_ns, call.start_ns)
        });
        let mut actions = Vec::new();
        for record in batch {
            if let Some(call) = calls::recorded_call(record) {
                actions.push(calls::from_metadata(
                    record,
                    call,
                    self.labels.within(record),
                    groups,
                )?);
            }
        }
        if actions.is_empty() {
            let from_label = label.and_then(|label| calls::from_label(label, groups));
            actions.push(from_label.ok_or_else(|| {
                kernel.fault(
                "is an NCCL kernel without a known collective and size; profile both CPU and CUDA \
                 activities with record_shapes=True, on a recent PyTorch and without CUDA graphs",
            )
            })??);
        }
        Ok(actions)
    }

    /// `streams` gives our number for each of CUDA's stream ids.
    fn waits(&self, events: &[Event], streams: &FxHashMap<String, usize>) -> Vec<Wait> {
        let mut waits = Vec::new();
        let mut described = FxHashSet::default();
        for sync in
            of_category(events, Category::Sync).filter(|sync| sync.name == "Stream Wait Event")
        {
            let args = &sync.args;
            let stream_of = |id: Option<String>| streams.get(&id?).copied();
            let record = args
                .wait_on_cuda_event_record_corr_id
                .integer()
                .and_then(|id| self.calls.get(&id));
            let Some((call, record)) = self.launch_of(sync).zip(record) else {
                continue;
            };
            described.insert(call.index);
            if let Some((stream, on_stream)) =
                stream_of(args.stream.text()).zip(stream_of(args.wait_on_stream.text()))
            {
                waits.push(Wait {
                    call_ns: call.start_ns,
                    stream: Some(stream),
                    on_stream: Some(on_stream),
                    launched_by_ns: record.start_ns,
                });
            }
        }
        let is_wait =
            pattern!(r"^(?:cuda|cu|hip)(?:StreamWaitEvent|(?:Stream|Device|Event|Ctx)Synchronize)");
        for call in
            of_category(events, Category::Runtime).filter(|call| is_wait.is_match(&call.name))
        {
            // While a transfer is being launched, it is NCCL's stream that waits.
            let is_of_launch = call.name.contains("WaitEvent")
                && self
                    .records
                    .around(call)
                    .or(self.labels.around(call))
                    .is_some();
            if !is_of_launch && !described.contains(&call.index) {
                waits.push(Wait {
                    call_ns: call.start_ns,
                    stream: None,
                    on_stream: None,
                    launched_by_ns: call.start_ns,
                });
            }
        }
        waits.sort_by_key(|wait| wait.call_ns);
        waits
    }
}

impl Timeline {
    pub(super) fn new(events: &[Event], groups: &mut Groups) -> Result<Self> {
        refuse_unless_one_gpu(events)?;
        let host = Host::new(events);
        let mut transfers = host.transfers(events, groups)?;
        let mut streams = FxHashMap::default();
        let mut operations = Vec::new();
        for event in events {
            if !matches!(event.category, Category::Kernel | Category::Copy) {
                continue;
            }
            let next = streams.len();
            let id = event
                .args
                .stream
                .text()
                .unwrap_or_else(|| event.thread.clone());
            let stream = *streams.entry(id).or_insert(next);
            if stream >= MAX_STREAMS {
                return Err(event.fault(format!(
                    "passes the limit of {MAX_STREAMS} streams on a GPU; record fewer steps"
                )));
            }
            operations.push(Operation {
                event: event.index,
                stream,
                start_ns: event.start_ns,
                end_ns: event.end_ns,
                launch_ns: host.launch_of(event).map(|call| call.start_ns),
                transfers: transfers.remove(&event.index),
            });
        }
        operations
            .sort_by_key(|operation| (operation.start_ns, operation.launch_ns, operation.end_ns));
        Ok(Self {
            operations,
            waits: host.waits(events, &streams),
            streams: streams.len(),
            has_host_calls: host.first_call.is_some(),
            early_kernels: events.iter().filter(|event| host.is_early(event)).count(),
        })
    }
}

fn refuse_unless_one_gpu(events: &[Event]) -> Result<()> {
    if of_category(events, Category::Kernel).next().is_none() {
        return Err(Error::input(
            "has no GPU kernels; add ProfilerActivity.CUDA to the profiler's activities",
        ));
    }
    let mut devices = of_category(events, Category::Kernel)
        .filter_map(|kernel| Some((kernel, kernel.args.device.integer()?)));
    let first = devices.next().map_or(0, |(_, device)| device);
    match devices.find(|&(_, device)| device != first) {
        Some((kernel, device)) => Err(kernel.fault(format!(
            "ran on GPU {device}, and earlier kernels on GPU {first}; profile a job with one process for each GPU"
        ))),
        None => Ok(()),
    }
}
