//! A browser's login. A cookie stands for the password or token, which is checked anew for each request, so that
//! a session ends when its user or token does.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Extension;
use axum::extract::rejection::JsonRejection;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kasen_env::Env;
use kasen_wire::access::Principal;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use crate::login::{Door, Line};
use crate::{Access, Proof, Rejection, Route, Routes, error_response};

pub(crate) const PATH: &str = "/api/v1/session";
const LIFETIME: Duration = Duration::from_hours(12);
const MAX_SESSIONS: usize = 1000;
/// So that nobody can push out the sessions of others.
const MAX_OF_ONE_USER: usize = 20;
const MAX_SECRET_BYTES: usize = 32 << 10;

/// An extension of the requests that came with a session.
#[derive(Clone, Copy)]
pub struct HasSession;

struct Session {
    id: [u8; 32],
    principal: Principal,
    proof: Proof,
    ends: Instant,
}

pub(crate) struct Sessions {
    env: Env,
    /// Browsers share cookies among a host's ports, so each node has a name of its own.
    cookie: String,
    /// Oldest first.
    all: Mutex<VecDeque<Session>>,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Offer {
    Password { user: String, password: String },
    Token { token: String },
}

impl Sessions {
    pub fn new() -> Sessions {
        let env = Env::os();
        Sessions { cookie: format!("kasen-{:08x}=", env.random.u64() as u32), env, all: Mutex::default() }
    }

    pub fn proof(&self, headers: &HeaderMap) -> Option<Proof> {
        let (id, mut all) = (self.id(headers)?, self.all.lock());
        all.retain(|session| session.ends > Instant::now());
        all.iter().find(|session| is_same(&session.id, &id)).map(|session| session.proof.clone())
    }

    pub fn end(&self, headers: &HeaderMap) {
        if let Some(id) = self.id(headers) {
            self.all.lock().retain(|session| !is_same(&session.id, &id));
        }
    }

    fn id(&self, headers: &HeaderMap) -> Option<[u8; 32]> {
        let mut cookies =
            headers.get_all(COOKIE).iter().flat_map(|it| it.to_str()).flat_map(|it| it.split(';'));
        let value = cookies.find_map(|cookie| cookie.trim().strip_prefix(&self.cookie))?;
        BASE64_URL_SAFE_NO_PAD.decode(value).ok()?.try_into().ok()
    }

    fn begin(&self, principal: &Principal, proof: Proof) -> String {
        let (id, mut all) = (self.env.random.bytes(), self.all.lock());
        let own = Vec::from_iter((0..all.len()).filter(|&index| all[index].principal == *principal));
        if own.len() >= MAX_OF_ONE_USER {
            all.remove(own[0]);
        } else if all.len() >= MAX_SESSIONS {
            all.pop_front();
        }
        all.push_back(Session { id, principal: principal.clone(), proof, ends: Instant::now() + LIFETIME });
        BASE64_URL_SAFE_NO_PAD.encode(id)
    }

    fn set_cookie(&self, value: &str, line: &Line) -> [(axum::http::HeaderName, String); 1] {
        let ending = if value.is_empty() { "; Max-Age=0" } else { "" };
        let secure = if line.is_tls { "; Secure" } else { "" };
        [(SET_COOKIE, format!("{}{value}; Path=/; HttpOnly; SameSite=Strict{secure}{ending}", self.cookie))]
    }
}

/// In a time that does not depend on where they differ.
fn is_same(a: &[u8; 32], b: &[u8; 32]) -> bool {
    a.iter().zip(b).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
}

pub(crate) fn add_routes(routes: Routes) -> Routes {
    routes
        .with(Route::post(PATH, Access::Public, "Log a browser in"), log_in)
        .with(Route::delete(PATH, Access::Public, "Log a browser out"), log_out)
}

async fn log_in(
    Extension(door): Extension<Arc<Door>>,
    Extension(line): Extension<Arc<Line>>,
    headers: HeaderMap,
    body: Result<Json<Offer>, JsonRejection>,
) -> Response {
    let proof = match body {
        _ if !door.demands_login => return error_response(StatusCode::BAD_REQUEST, "this node has no login"),
        Ok(Json(Offer::Password { user, password })) if user.len() + password.len() <= MAX_SECRET_BYTES => {
            Proof::Password { user, password }
        }
        Ok(Json(Offer::Token { token })) if token.len() <= MAX_SECRET_BYTES => Proof::Token(token),
        _ => {
            return error_response(
                StatusCode::BAD_REQUEST,
                "send JSON with user and password, or token, within 32 KiB",
            );
        }
    };
    match door.gate.admit(line.peer, &proof).await {
        Ok(visitor) => {
            door.gate.note_login(&visitor, proof.mechanism());
            door.sessions.end(&headers);
            let cookie = door.sessions.set_cookie(&door.sessions.begin(visitor.principal(), proof), &line);
            (cookie, Json(json!({ "principal": visitor.principal().as_str() }))).into_response()
        }
        Err(Rejection::Starting) => crate::health::not_ready("starting"),
        Err(Rejection::Refused) => {
            error_response(StatusCode::UNAUTHORIZED, "the name, password or token is wrong")
        }
    }
}

async fn log_out(
    Extension(door): Extension<Arc<Door>>,
    Extension(line): Extension<Arc<Line>>,
    headers: HeaderMap,
) -> Response {
    door.sessions.end(&headers);
    (door.sessions.set_cookie("", &line), Json(json!({}))).into_response()
}
