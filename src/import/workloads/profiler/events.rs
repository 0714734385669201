//! The JSON of a profiler trace, as far as a replay needs it.

use crate::error::{Error, Result};
use crate::import::source::{excerpt, pattern};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::fmt;

const MAX_EVENTS: usize = 2_000_000;
/// The latest start, in microseconds since 1970. Its nanoseconds fit in an `i64`.
const MAX_START_MICROS: f64 = 8e15;
/// The longest event, in microseconds: about eleven days.
const MAX_DURATION_MICROS: f64 = 1e12;

#[derive(Deserialize)]
#[serde(expecting = "an object with the key traceEvents")]
pub(super) struct Profile {
    #[serde(default, rename = "distributedInfo")]
    pub(super) job: Job,
    /// The events that a replay uses.
    #[serde(rename = "traceEvents", deserialize_with = "used_events")]
    pub(super) events: Vec<Event>,
}

#[derive(Default, Deserialize)]
pub(super) struct Job {
    pub(super) rank: Option<u32>,
    pub(super) world_size: Option<u32>,
    /// A list of the process groups. Its layout differs between releases of PyTorch.
    #[serde(default)]
    pub(super) pg_config: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Category {
    Kernel,
    /// A memory copy or memset on the GPU.
    Copy,
    /// A host's call of CUDA or HIP.
    Runtime,
    /// A synchronization, recorded only with `enable_cuda_sync_events`.
    Sync,
    /// The operator `record_param_comms`, which describes one call of a process group.
    CommsRecord,
    /// A label such as `nccl:all_reduce`, around the launch of an NCCL kernel.
    NcclLabel,
}

pub(super) struct Event {
    /// The event's index in `traceEvents`.
    pub(super) index: usize,
    pub(super) category: Category,
    pub(super) name: String,
    /// The host's thread or the GPU's stream.
    pub(super) thread: String,
    pub(super) start_ns: i64,
    pub(super) end_ns: i64,
    pub(super) args: Args,
}

/// Any operator may put any value under these keys, so their types are checked where they are used.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Args {
    pub(super) device: Field,
    pub(super) stream: Field,
    /// Joins an operation of the GPU to the host's call that launched it.
    pub(super) correlation: Field,
    pub(super) wait_on_stream: Field,
    pub(super) wait_on_cuda_event_record_corr_id: Field,
    #[serde(rename = "Collective name")]
    pub(super) collective: Field,
    #[serde(rename = "In msg nelems")]
    pub(super) input_elements: Field,
    #[serde(rename = "Out msg nelems")]
    pub(super) output_elements: Field,
    pub(super) dtype: Field,
    #[serde(rename = "Group size")]
    pub(super) group_size: Field,
    #[serde(rename = "Process Group Name", alias = "Process Group ID")]
    pub(super) group_name: Field,
    #[serde(rename = "Process Group Ranks")]
    pub(super) group_ranks: Field,
    #[serde(rename = "Src Rank")]
    pub(super) source: Field,
    #[serde(rename = "Dst Rank")]
    pub(super) destination: Field,
    #[serde(rename = "Input Dims")]
    pub(super) input_shapes: Field,
    #[serde(rename = "Input type")]
    pub(super) input_types: Field,
}

/// A value of `args`. It is boxed because most events lack most keys.
#[derive(Default, Deserialize)]
pub(super) struct Field(Option<Box<Value>>);

impl Field {
    pub(super) fn value(&self) -> Option<&Value> {
        self.0.as_deref()
    }

    pub(super) fn integer(&self) -> Option<i64> {
        match self.value()? {
            Value::String(text) => text.parse().ok(),
            value => value.as_i64(),
        }
    }

    pub(super) fn text(&self) -> Option<String> {
        match self.value()? {
            Value::String(text) => Some(text.clone()),
            value => Some(value.to_string()),
        }
    }

    /// A time in microseconds, from 0 to `max`, as nanoseconds.
    fn nanos(&self, max: f64) -> Option<i64> {
        let micros = match self.value()? {
            Value::String(text) => text.parse().ok()?,
            value => value.as_f64()?,
        };
        // Microseconds since 1970 are exact in a float, but their nanoseconds are not.
        let nanos = || micros.trunc() as i64 * 1000 + (micros.fract() * 1e3).round() as i64;
        (0.0..=max).contains(&micros).then(nanos)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event in braces")]
struct RawEvent {
    ph: Field,
    cat: Option<String>,
    name: Option<String>,
    tid: Field,
    ts: Field,
    dur: Field,
    args: Option<Args>,
}

impl RawEvent {
    /// Old releases of PyTorch write the capitalised names.
    fn category(&self) -> Option<Category> {
        let name = self.name.as_deref().unwrap_or_default();
        let category = match self.cat.as_deref()? {
            "kernel" | "Kernel" => Category::Kernel,
            "gpu_memcpy" | "gpu_memset" | "Memcpy" | "Memset" => Category::Copy,
            "cuda_runtime" | "cuda_driver" | "Runtime" => Category::Runtime,
            "cuda_sync" => Category::Sync,
            "cpu_op" | "user_annotation" | "Operator" if name == "record_param_comms" => {
                Category::CommsRecord
            }
            "cpu_op" | "user_annotation" | "Operator" if name.starts_with("nccl:") => {
                Category::NcclLabel
            }
            _ => return None,
        };
        // `X` marks an event with a duration.
        self.ph
            .value()
            .is_none_or(|phase| phase == "X")
            .then_some(category)
    }

    fn checked(self, index: usize, category: Category) -> Result<Event, String> {
        let invalid =
            |key: &str| format!("event {index} needs `{key}` in microseconds, zero or more");
        let start_ns = self
            .ts
            .nanos(MAX_START_MICROS)
            .ok_or_else(|| invalid("ts"))?;
        let duration_ns = self
            .dur
            .nanos(MAX_DURATION_MICROS)
            .ok_or_else(|| invalid("dur"))?;
        Ok(Event {
            index,
            category,
            name: self.name.unwrap_or_default(),
            thread: self.tid.text().unwrap_or_default(),
            start_ns,
            end_ns: start_ns + duration_ns,
            args: self.args.unwrap_or_default(),
        })
    }
}

/// Drops the unused events while parsing, since they are most of a file.
fn used_events<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Event>, D::Error> {
    struct Events;

    impl<'de> Visitor<'de> for Events {
        type Value = Vec<Event>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of events")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut events = Vec::new();
            let mut index = 0;
            while let Some(raw) = list.next_element::<RawEvent>()? {
                if let Some(category) = raw.category() {
                    events.push(raw.checked(index, category).map_err(de::Error::custom)?);
                }
                if events.len() > MAX_EVENTS {
                    return Err(de::Error::custom(format!(
                        "the file passes the limit of {MAX_EVENTS} GPU and CUDA events (record fewer steps)"
                    )));
                }
                index += 1;
            }
            Ok(events)
        }
    }

    deserializer.deserialize_seq(Events)
}

pub(super) fn parse(text: &str) -> Result<Profile> {
    // C++ and Python print numbers that are not finite as bare words, which JSON does not allow.
    let not_finite = pattern!(r#"":\s*-?(?:inf|nan|Infinity|NaN|N/A)\b"#);
    serde_json::from_str(&not_finite.replace_all(text, "\": null")).map_err(|error| {
        let advice = if error.is_eof() {
            "the file is cut off, so export or copy it again"
        } else {
            "give the file as export_chrome_trace or tensorboard_trace_handler of torch.profiler wrote it"
        };
        Error::input(format!("{error}; {advice}"))
    })
}

impl Event {
    /// An error that names this event.
    pub(super) fn fault(&self, message: impl fmt::Display) -> Error {
        let name = excerpt(&self.name);
        Error::input(format!("event {} (`{name}`) {message}", self.index))
    }
}
