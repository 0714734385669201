//! The server of the web page: its files, and the commands over HTTP.

mod answer;
mod chart;
mod edit;
mod guard;
mod request;
mod turns;
mod values;

use crate::error::{Error, Result};
use crate::load::{Bounds, Draft, builtin};
use crate::report::figure::Colour;
use crate::units;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use include_dir::{Dir, include_dir};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use turns::Turns;

static PAGE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/web/src");

// The limits of one request. `docs/browser.md` states them.
const MOST_BODY_BYTES: usize = 8 << 20;
const MOST_GPUS: u32 = 16_384;
const MOST_TIME: Duration = Duration::from_secs(600);
/// Further requests wait for one of these to end.
const MOST_AT_ONCE: usize = 8;

pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// What all requests have in common.
struct Shared {
    bounds: Bounds,
    /// The scenario on which the page opens, if one was named.
    first_scenario: Option<String>,
    turns: Turns,
}

impl Server {
    pub(crate) fn bind(port: u16, first_scenario: Option<String>) -> Result<Self> {
        let folder = std::fs::canonicalize(".")
            .map_err(|error| Error::input(format!("cannot find the working folder: {error}")))?;
        let bounds = Bounds {
            folder,
            most_gpus: MOST_GPUS,
        };
        if let Some(name) = &first_scenario {
            Draft::within(Some(bounds.clone()), "serve", &including(name))?.resolve()?;
        }
        let cannot_listen = |error: io::Error| {
            Error::input(format!(
                "cannot listen on port {port}: {error}; --port 0 picks a free one"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot_listen)?;
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
            shared: Arc::new(Shared {
                bounds,
                first_scenario,
                turns: Turns::new(MOST_AT_ONCE),
            }),
        })
    }

    pub(crate) fn address(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// Serves until the process is ended.
    pub(crate) fn run(self) -> Result<()> {
        let routes = Router::new()
            .route("/page/start", get(start))
            .route("/page/edit", post(edit::handle))
            .route("/page/chart", post(chart::handle))
            .route("/api/{command}", post(answer::handle))
            .fallback(get(file))
            .layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
            .layer(axum::middleware::from_fn(guard::only_own_page))
            .with_state(self.shared);
        let serve = async {
            self.listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            // An answer follows its headers at once, and must not wait for their acknowledgement.
            let listener = axum::serve::ListenerExt::tap_io(listener, |stream| {
                let _ = stream.set_nodelay(true);
            });
            axum::serve(listener, routes).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime
            .and_then(|runtime| runtime.block_on(serve))
            .map_err(|error| Error::input(format!("the server has stopped: {error}")))
    }
}

fn including(name: &str) -> String {
    serde_json::json!({ "include": name }).to_string()
}

fn json_response(status: StatusCode, json: String) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], json).into_response()
}

/// What the page needs to know before it draws anything.
async fn start(State(shared): State<Arc<Shared>>) -> Response {
    // The other presets describe a GPU or a network alone.
    let is_cluster = |name: &&str| {
        let resolved =
            Draft::from_text("preset", &including(name)).and_then(|draft| draft.resolve());
        resolved.is_ok_and(|resolved| resolved.scenario.gpus() > 1)
    };
    let presets = builtin::all().filter(|builtin| !builtin.is_experiment);
    let clusters: Vec<&str> = presets
        .map(|preset| preset.name)
        .filter(is_cluster)
        .collect();
    let body = serde_json::json!({
        "scenario": shared.first_scenario,
        "clusters": clusters,
        "colours": Colour::table(),
        "units": units::display_table(),
    });
    json_response(StatusCode::OK, body.to_string())
}

async fn file(uri: Uri) -> Response {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match PAGE.get_file(name) {
        Some(file) => ([(CONTENT_TYPE, kind)], file.contents()).into_response(),
        None => {
            request::Refusal::new(StatusCode::NOT_FOUND, "there is no such page").into_response()
        }
    }
}
