//! Keeps other web sites from using the server through a visitor's browser.

use super::request::Refusal;
use axum::extract::Request;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode, uri::Authority};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

/// Any port is allowed with these, since an SSH tunnel may have another than the server.
const OWN_HOSTS: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

const SAFEGUARDS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) async fn only_own_page(request: Request, next: Next) -> Response {
    if !is_from_own_page(request.headers()) {
        let message = "only the server's own page, at 127.0.0.1 or localhost, may use it";
        return Refusal::new(StatusCode::FORBIDDEN, message).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in SAFEGUARDS {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A foreign `Host` gives away a name that was rebound to this machine. Scripts send no `Origin`.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST);
    let Some(host) = host.and_then(|host| Authority::try_from(host.as_bytes()).ok()) else {
        return false;
    };
    let own_origin = format!("http://{host}");
    let mut origins = headers.get_all(header::ORIGIN).iter();
    OWN_HOSTS.contains(&host.host()) && origins.all(|origin| *origin == own_origin)
}
