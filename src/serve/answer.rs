//! Runs a command for a request. Closing the connection cancels it.
//!
//! A script gets the command's JSON. The page asks for lines of JSON instead: some that tell the
//! progress and partial results, and a last one with all that it shows.

use super::request::{self, Body, Refusal};
use super::turns::Ticket;
use super::{MOST_TIME, Shared, json_response};
use crate::call::{self, Task};
use crate::command::Output;
use axum::body::Bytes;
use axum::extract::{Path, State, rejection::BytesRejection};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::future::{BoxFuture, FutureExt};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

const LINES: &str = "application/x-ndjson";
/// The header in which a view of the page names itself.
const VIEW: &str = "fabricsim-view";
const PROGRESS_EVERY: Duration = Duration::from_millis(150);

/// A command that waits for its turn or is under way. Dropping it cancels the work.
struct Running {
    ticket: Ticket,
    /// It is set when the turn has come.
    task: Arc<OnceLock<Task>>,
    outcome: BoxFuture<'static, Result<Output, Refusal>>,
    received: Instant,
}

enum Update {
    Waiting,
    /// The share of the current stage that is done, and the partial results since the last update.
    Progress(f64, Vec<Value>),
    End(Result<Output, Refusal>),
}

impl Running {
    fn new(shared: Arc<Shared>, ticket: Ticket, command: String, body: Body) -> Self {
        let task = Arc::new(OnceLock::new());
        let (started, turn) = (Arc::clone(&task), ticket.clone().turn());
        let outcome = async move {
            let turn = turn.await;
            let (sender, outcome) = oneshot::channel();
            // Each request has threads of its own, so that a quick one need not wait for a long one.
            let _ = started.set(Task::start(
                &call::pool()?,
                move |observer| body.into_call(command, &shared.bounds)?.execute(observer),
                move |outcome| {
                    drop(turn);
                    // The receiver is gone if the request was cancelled.
                    let _ = sender.send(outcome);
                },
            ));
            Ok(outcome.await.expect("a task always delivers")?)
        };
        Self {
            ticket,
            task,
            outcome: outcome.boxed(),
            received: Instant::now(),
        }
    }

    async fn update(&mut self) -> Update {
        if let Ok(outcome) = tokio::time::timeout(PROGRESS_EVERY, &mut self.outcome).await {
            return Update::End(outcome);
        }
        let refuse = |message| Update::End(Err(Refusal::new(StatusCode::BAD_REQUEST, message)));
        if self.ticket.is_replaced() {
            return refuse("a newer request has replaced this one".to_owned());
        }
        if self.received.elapsed() > MOST_TIME {
            let minutes = MOST_TIME.as_secs() / 60;
            return refuse(format!(
                "the server's limit of {minutes} minutes is past; use the command line"
            ));
        }
        match self.task.get() {
            Some(task) => Update::Progress(task.share(), task.take_partial_results()),
            None => Update::Waiting,
        }
    }
}

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    Path(command): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let body = request::parse(body)?;
    let ticket = shared
        .turns
        .ticket(headers.get(VIEW).map(HeaderValue::as_bytes));
    let mut running = Running::new(shared, ticket, command, body);
    if headers.get(ACCEPT).is_some_and(|accept| accept == LINES) {
        return Ok(as_lines(running));
    }
    loop {
        if let Update::End(outcome) = running.update().await {
            return Ok(json_response(StatusCode::OK, outcome?.report.json));
        }
    }
}

fn as_lines(running: Running) -> Response {
    let next_line = async |running: Option<Running>| {
        let mut running = running?;
        let (line, rest) = match running.update().await {
            Update::Waiting => (json!({ "waiting": true }).to_string(), Some(running)),
            Update::Progress(share, partial) => {
                let line = json!({ "progress": share, "partial": partial });
                (line.to_string(), Some(running))
            }
            Update::End(Ok(output)) => (for_page(&output).to_string(), None),
            Update::End(Err(refusal)) => (refusal.json(), None),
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
        "sections": output.documents.sections,
    });
    for file in &output.documents.files {
        if let Some(view) = file.name.strip_suffix(".json") {
            reply[view] = parsed(&file.contents);
        }
    }
    reply
}
