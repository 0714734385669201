//! A request's body, and the answer to one that is wrong.

use super::{MOST_BODY_BYTES, json_response};
use crate::call::{Call, Failure};
use crate::command::input::Input;
use crate::error::{Error, ErrorKind, Result, short_key};
use crate::load::json::Json;
use crate::load::{Bounds, Draft, text};
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::Cursor;

/// The body of `POST /api/COMMAND`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Body {
    scenario: Option<String>,
    /// The second scenario of `compare`.
    other: Option<String>,
    #[serde(default)]
    files: Vec<File>,
    options: Option<Json>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: String,
    text: String,
}

impl Body {
    pub(super) fn into_call(self, command: String, bounds: &Bounds) -> Result<Call> {
        let mut scenarios = Vec::new();
        for (name, text) in [("scenario", self.scenario), ("other", self.other)] {
            if let Some(text) = text {
                let text = text::decode(text.as_bytes(), name)?.content;
                scenarios.push(Draft::within(Some(bounds.clone()), name, &text)?);
            }
        }
        let input = |file: File| Input::Stream {
            name: file.name,
            reader: Box::new(Cursor::new(file.text)),
        };
        let options = match self.options.and_then(|options| options.0) {
            None => toml::Table::new(),
            Some(toml::Value::Table(options)) => options,
            Some(_) => return Err(Error::setting("options", "takes an object")),
        };
        Ok(Call {
            command,
            scenarios,
            files: self.files.into_iter().map(input).collect(),
            folder: None,
            program: None,
            options,
        })
    }
}

pub(super) fn parse<T: DeserializeOwned>(
    body: Result<Bytes, BytesRejection>,
) -> Result<T, Refusal> {
    let bytes = body.map_err(|rejection| {
        let message = format!(
            "the request is cut off, or past the limit of {} MiB; use the command line for large files",
            MOST_BODY_BYTES >> 20
        );
        Refusal::new(rejection.status(), message)
    })?;
    serde_json::from_slice(&bytes).map_err(|error| {
        let message =
            format!("{error}; send JSON such as {{\"scenario\": \"include = 'dgx-h100'\"}}");
        Refusal::new(StatusCode::BAD_REQUEST, message)
    })
}

/// Why there is no answer.
#[derive(Serialize)]
pub(super) struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    /// The scenario's key or the option that is at fault, if it is known.
    key: Option<String>,
    /// The file and line, and `error` without those and without the key. The page puts them apart.
    place: Option<String>,
    reason: String,
    /// Whether the input was sound, and the simulated job failed.
    job_failed: bool,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let error = message.into();
        Self {
            status,
            place: None,
            reason: error.clone(),
            error,
            key: None,
            job_failed: false,
        }
    }

    pub(super) fn json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let (place, reason) = error.place_and_reason();
        Self {
            place: place.map(str::to_owned),
            reason: reason.to_owned(),
            key: error.key().map(short_key),
            job_failed: error.kind() == ErrorKind::JobFailed,
            ..Self::new(StatusCode::BAD_REQUEST, error.to_string())
        }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error.into(),
            Failure::Panic(message) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, message),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        json_response(self.status, self.json())
    }
}
