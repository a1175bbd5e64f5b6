//! The one layer that every request passes through before its route.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Extension, MatchedPath, Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_wire::access::Principal;
use parking_lot::Mutex;

use crate::browser::Names;
use crate::routes::{Access, error_response};
use crate::session::{self, HasSession, Sessions};
use crate::{Gate, Proof, Rejection, Route, Visitor};

/// Its requests get no challenge, at which a browser would show a dialog of its own.
const FROM_CONSOLE: &str = "x-kasen-console";
const FROM_ELSEWHERE: &str = "a page from another origin may not call this node; for a proxy in front of \
                              it, add the proxy's name to http.allowed.hosts";
const UNKNOWN_HOST: &str = "this node has no login, so it answers only to its own names; add the name in \
                            the Host header to http.allowed.hosts";

pub(crate) struct Door {
    pub gate: Arc<dyn Gate>,
    pub demands_login: bool,
    pub names: Names,
    pub routes: Vec<Route>,
    pub sessions: Sessions,
}

/// One connection.
pub(crate) struct Line {
    pub peer: SocketAddr,
    pub certificate: Option<Principal>,
    /// Whether its listener is on loopback only.
    pub is_local: bool,
    pub is_tls: bool,
    pub last_login: Mutex<Option<Principal>>,
}

pub(crate) async fn check(
    State(door): State<Arc<Door>>,
    Extension(line): Extension<Arc<Line>>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    let is_session = path == Some(session::PATH);
    let access =
        door.routes.iter().find(|it| Some(it.path) == path && it.method.is_safe()).map(|it| it.access);
    let mut response = if access == Some(Access::Public) && request.method().is_safe() {
        next.run(request).await
    } else if let Some(reason) = door.browser_objection(&line, &request, access) {
        tokio::time::sleep(door.gate.note_failure(line.peer, "none", reason)).await;
        error_response(StatusCode::FORBIDDEN, reason)
    } else if is_session {
        request.extensions_mut().insert(door.clone());
        next.run(request).await
    } else {
        let offered = request.headers().get(AUTHORIZATION).and_then(read_authorization);
        let remembered = door.sessions.proof(request.headers()).filter(|_| offered.is_none());
        let has_session = remembered.is_some();
        match door.admit(&line, offered.or(remembered)).await {
            Ok(visitor) => {
                if has_session {
                    request.extensions_mut().insert(HasSession);
                }
                request.extensions_mut().insert(visitor);
                next.run(request).await
            }
            Err(Rejection::Starting) => crate::health::not_ready("starting"),
            Err(Rejection::Refused) => {
                if has_session {
                    door.sessions.end(request.headers());
                }
                unauthorized(!request.headers().contains_key(FROM_CONSOLE))
            }
        }
    };
    for (name, value) in
        [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (X_FRAME_OPTIONS, "DENY"), (CACHE_CONTROL, "no-store")]
    {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

impl Door {
    fn browser_objection(
        &self,
        line: &Line,
        request: &Request,
        access: Option<Access>,
    ) -> Option<&'static str> {
        // Monitoring reaches a node under names that its service discovery makes up.
        let any_host_will_do = self.demands_login || access == Some(Access::Monitoring) && !line.is_local;
        if self.names.is_from_elsewhere(request) {
            return Some(FROM_ELSEWHERE);
        }
        (!any_host_will_do && self.names.is_for_unknown_host(request)).then_some(UNKNOWN_HOST)
    }

    async fn admit(&self, line: &Line, offered: Option<Proof>) -> Result<Visitor, Rejection> {
        let proof = offered.or(line.certificate.clone().map(Proof::Certificate)).unwrap_or(Proof::None);
        if self.demands_login && matches!(proof, Proof::None) {
            return Err(Rejection::Refused);
        }
        // An open node has no passwords, and a proxy in front of it may pass on its own.
        let proof = match proof {
            Proof::Password { .. } | Proof::Token(_) if !self.demands_login => {
                line.certificate.clone().map_or(Proof::None, Proof::Certificate)
            }
            proof => proof,
        };
        let visitor = self.gate.admit(line.peer, &proof).await?;
        let before = line.last_login.lock().replace(visitor.principal().clone());
        if !matches!(proof, Proof::None) && before.as_ref() != Some(visitor.principal()) {
            self.gate.note_login(&visitor, proof.mechanism());
        }
        Ok(visitor)
    }
}

fn read_authorization(value: &HeaderValue) -> Option<Proof> {
    let (scheme, rest) = value.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("Bearer") {
        return Some(Proof::Token(rest.trim().to_owned()));
    }
    let pair = scheme.eq_ignore_ascii_case("Basic").then(|| BASE64_STANDARD.decode(rest.trim()))?.ok()?;
    let (user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some(Proof::Password { user: user.to_owned(), password: password.to_owned() })
}

/// The same for every cause, so that it does not show which users exist.
fn unauthorized(challenges: bool) -> Response {
    let message = "log in with a valid password (Basic), token (Bearer) or client certificate";
    let mut response = error_response(StatusCode::UNAUTHORIZED, message);
    for challenge in ["Basic realm=\"Kasen\", charset=\"UTF-8\"", "Bearer realm=\"Kasen\""]
        .into_iter()
        .filter(|_| challenges)
    {
        response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response
}
