//! The protobuf messages of `et_def.proto`, as far as a replay needs them, and their framing.

use crate::error::{Error, Result};
use prost::Message;

#[derive(Clone, PartialEq, Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Node {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(bytes, tag = "2")]
    pub(super) name: Vec<u8>,
    #[prost(int32, tag = "3")]
    pub(super) kind: i32,
    #[prost(uint64, repeated, tag = "4")]
    pub(super) control_dependencies: Vec<u64>,
    #[prost(uint64, repeated, tag = "5")]
    pub(super) data_dependencies: Vec<u64>,
    #[prost(uint64, tag = "6")]
    pub(super) start_micros: u64,
    #[prost(uint64, tag = "7")]
    pub(super) duration_micros: u64,
    #[prost(message, optional, tag = "8")]
    pub(super) inputs: Option<Inputs>,
    #[prost(message, repeated, tag = "10")]
    attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Inputs {
    /// A list, as Python prints it.
    #[prost(bytes, tag = "1")]
    pub(super) values: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(oneof = "Value", tags = "7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29")]
    value: Option<Value>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum Value {
    #[prost(int32, tag = "7")]
    Int32(i32),
    #[prost(int64, tag = "9")]
    Int64(i64),
    #[prost(uint32, tag = "11")]
    Uint32(u32),
    #[prost(uint64, tag = "13")]
    Uint64(u64),
    #[prost(sint32, tag = "15")]
    Sint32(i32),
    #[prost(sint64, tag = "17")]
    Sint64(i64),
    #[prost(fixed32, tag = "19")]
    Fixed32(u32),
    #[prost(fixed64, tag = "21")]
    Fixed64(u64),
    #[prost(sfixed32, tag = "23")]
    Sfixed32(i32),
    #[prost(sfixed64, tag = "25")]
    Sfixed64(i64),
    #[prost(bool, tag = "27")]
    Bool(bool),
    #[prost(bytes, tag = "29")]
    Text(Vec<u8>),
}

impl Node {
    fn value(&self, name: &str) -> Option<&Value> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)?
            .value
            .as_ref()
    }

    /// An attribute of any integer type, or a boolean.
    pub(super) fn number(&self, name: &str) -> Option<i128> {
        Some(match *self.value(name)? {
            Value::Int32(n) | Value::Sint32(n) | Value::Sfixed32(n) => n.into(),
            Value::Int64(n) | Value::Sint64(n) | Value::Sfixed64(n) => n.into(),
            Value::Uint32(n) | Value::Fixed32(n) => n.into(),
            Value::Uint64(n) | Value::Fixed64(n) => n.into(),
            Value::Bool(flag) => flag.into(),
            Value::Text(_) => return None,
        })
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.number("is_cpu_op").is_some_and(|flag| flag != 0)
    }

    /// The CUDA stream of a captured kernel. Older converters give it as the thread.
    pub(super) fn stream(&self) -> Option<i128> {
        let is_kernel = self.number("is_cpu_op") == Some(0);
        let thread = self.number("tid").filter(|_| is_kernel);
        self.number("stream")
            .or(thread)
            .filter(|_| !self.is_on_host())
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        match self.value(name)? {
            Value::Text(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => self.number(name).map(|number| number.to_string()),
        }
    }
}

/// A file is one message of metadata and then nodes, each after its length. At most `max_nodes`
/// nodes are accepted.
pub(super) fn decode(mut bytes: &[u8], max_nodes: usize) -> Result<Vec<Node>> {
    let length = bytes.len();
    let damaged = |left: usize, error: prost::DecodeError| {
        Error::input(format!(
            "is cut short or is not a Chakra trace, from byte {} on ({error}); export it again",
            length - left
        ))
    };
    Metadata::decode_length_delimited(&mut bytes).map_err(|error| damaged(length, error))?;
    let mut nodes = Vec::new();
    while !bytes.is_empty() {
        if nodes.len() == max_nodes {
            return Err(Error::input(
                "the trace passes the limit of 20 million nodes; record fewer steps",
            ));
        }
        let left = bytes.len();
        let node = Node::decode_length_delimited(&mut bytes);
        nodes.push(node.map_err(|error| damaged(left, error))?);
    }
    Ok(nodes)
}
