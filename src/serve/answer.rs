//! Runs a command for a request. Closing the connection cancels it.
//!
//! A script gets the command's JSON. The page asks for lines of JSON instead: some that tell the
//! progress, and a last one with all that it shows.

use super::request::{self, Body, Refusal};
use super::{MOST_TIME, Shared, json_response};
use crate::call::{self, Outcome, Task};
use crate::command::Output;
use axum::body::Bytes;
use axum::extract::{Path, State, rejection::BytesRejection};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

const LINES: &str = "application/x-ndjson";
const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// A command under way. Dropping it cancels the work.
struct Running {
    task: Task,
    outcome: oneshot::Receiver<Outcome>,
    started: Instant,
}

enum News {
    Progress(f64),
    End(Result<Output, Refusal>),
}

impl Running {
    async fn start(shared: Arc<Shared>, command: String, body: Body) -> Result<Self, Refusal> {
        let turn = Arc::clone(&shared.turns).acquire_owned().await;
        let (sender, outcome) = oneshot::channel();
        // Each request has threads of its own, so that a quick one need not wait for a long one.
        let task = Task::start(
            &call::pool()?,
            move |observer| body.into_call(command, &shared.bounds)?.execute(observer),
            move |outcome| {
                drop(turn);
                // The receiver is gone if the request was cancelled.
                let _ = sender.send(outcome);
            },
        );
        Ok(Self {
            task,
            outcome,
            started: Instant::now(),
        })
    }

    async fn news(&mut self) -> News {
        if let Ok(outcome) = tokio::time::timeout(PROGRESS_EVERY, &mut self.outcome).await {
            let outcome = outcome.expect("a task always delivers");
            return News::End(outcome.map_err(Refusal::from));
        }
        if self.started.elapsed() > MOST_TIME {
            self.task.cancel();
            let minutes = MOST_TIME.as_secs() / 60;
            let message =
                format!("the server's limit of {minutes} minutes is past; use the command line");
            return News::End(Err(Refusal::new(StatusCode::BAD_REQUEST, message)));
        }
        News::Progress(self.task.share())
    }
}

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    Path(command): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let mut running = Running::start(shared, command, request::parse(body)?).await?;
    if headers.get(ACCEPT).is_some_and(|accept| accept == LINES) {
        return Ok(as_lines(running));
    }
    loop {
        if let News::End(outcome) = running.news().await {
            return Ok(json_response(StatusCode::OK, outcome?.report.json));
        }
    }
}

fn as_lines(running: Running) -> Response {
    let next_line = async |running: Option<Running>| {
        let mut running = running?;
        let (line, rest) = match running.news().await {
            News::Progress(share) => (json!({ "progress": share }).to_string(), Some(running)),
            News::End(Ok(output)) => (for_page(&output).to_string(), None),
            News::End(Err(refusal)) => (refusal.json(), None),
        };
        Some((Ok::<_, Infallible>(line + "\n"), rest))
    };
    let lines = futures_util::stream::unfold(Some(running), next_line);
    (
        [(CONTENT_TYPE, LINES)],
        axum::body::Body::from_stream(lines),
    )
        .into_response()
}

fn for_page(output: &Output) -> Value {
    let parsed = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap_or_default();
    let mut reply = json!({
        "result": parsed(output.report.json.as_bytes()),
        "text": output.report.text,
        "answer": output.documents.answer,
        "figures": output.documents.figures,
    });
    for file in &output.documents.files {
        if let Some(view) = file.name.strip_suffix(".json") {
            reply[view] = parsed(&file.contents);
        }
    }
    reply
}
