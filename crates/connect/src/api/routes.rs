//! The routes, and what each asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json as Body;
use axum::extract::rejection::BytesRejection;
use axum::extract::{Extension, Path, RawQuery};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use kasen_http::{Access, Route, Routes, Visitor, error_response};
use kasen_wire::access::Operation;
use serde_json::{Value as Json, json};

use super::{Action, Answer, Refusal, Result, Verb, find};
use crate::peers::Question;
use crate::task::{self, Posted};
use crate::{Service, members};

type Payload = std::result::Result<Bytes, BytesRejection>;

struct Call {
    path: BTreeMap<String, String>,
    query: Vec<(String, String)>,
    body: Bytes,
}

impl Call {
    fn part(&self, name: &str) -> String {
        self.path[name].clone()
    }

    fn has(&self, key: &str, value: &str) -> bool {
        self.query.iter().any(|(it, given)| it == key && given.eq_ignore_ascii_case(value))
    }

    fn json(&self) -> Result<Json> {
        let text = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        serde_json::from_slice(text)
            .map_err(|error| Refusal::invalid(format_args!("The body is not JSON: {error}")))
    }

    fn on(&self, verb: Verb) -> Result<Action> {
        Ok(Action::On(self.part("connector"), verb))
    }
}

type Read = fn(&Call) -> Result<Action>;

fn list(call: &Call) -> Result<Action> {
    Ok(Action::List { with_status: call.has("expand", "status"), with_info: call.has("expand", "info") })
}

fn restart(call: &Call) -> Result<Action> {
    call.on(Verb::Restart {
        includes_tasks: call.has("includeTasks", "true"),
        only_failed: call.has("onlyFailed", "true"),
    })
}

#[rustfmt::skip]
const ROUTES: &[(Method, &str, &str, Read)] = &[
    (Method::GET, "/connectors", "The connectors", list),
    (Method::POST, "/connectors", "Create a connector", |it| it.json().map(Action::Create)),
    // As many guides write it.
    (Method::GET, "/connectors/", "The connectors", list),
    (Method::POST, "/connectors/", "Create a connector", |it| it.json().map(Action::Create)),
    (Method::GET, "/connectors/{connector}", "A connector", |it| it.on(Verb::Info)),
    (Method::DELETE, "/connectors/{connector}", "Delete it, but not its offsets", |it| it.on(Verb::Delete)),
    (Method::GET, "/connectors/{connector}/config", "Its configuration", |it| it.on(Verb::Config)),
    (Method::PUT, "/connectors/{connector}/config", "Create it, or replace that", |it| it.on(Verb::Put(it.json()?))),
    (Method::PATCH, "/connectors/{connector}/config", "Change some settings", |it| it.on(Verb::Patch(it.json()?))),
    (Method::GET, "/connectors/{connector}/status", "How it and its tasks are", |it| it.on(Verb::Status)),
    (Method::PUT, "/connectors/{connector}/pause", "Pause it", |it| it.on(Verb::Pause)),
    (Method::PUT, "/connectors/{connector}/resume", "Resume it", |it| it.on(Verb::Resume)),
    (Method::PUT, "/connectors/{connector}/stop", "Stop it, so that its offsets can be changed", |it| it.on(Verb::Stop)),
    (Method::POST, "/connectors/{connector}/restart", "Restart its tasks", restart),
    (Method::GET, "/connectors/{connector}/tasks", "Its tasks", |it| it.on(Verb::Tasks)),
    (Method::GET, "/connectors/{connector}/tasks/{task}/status", "How one is", |it| it.on(Verb::TaskStatus(it.part("task")))),
    (Method::POST, "/connectors/{connector}/tasks/{task}/restart", "Restart one", |it| it.on(Verb::RestartTask(it.part("task")))),
    (Method::GET, "/connectors/{connector}/topics", "The topics that it has used", |it| it.on(Verb::Topics)),
    (Method::PUT, "/connectors/{connector}/topics/reset", "Forget them", |it| it.on(Verb::ForgetTopics)),
    (Method::GET, "/connectors/{connector}/offsets", "How far it has come", |it| it.on(Verb::Offsets)),
    (Method::PATCH, "/connectors/{connector}/offsets", "Change that", |it| it.on(Verb::AlterOffsets(it.json()?))),
    (Method::DELETE, "/connectors/{connector}/offsets", "Forget that", |it| it.on(Verb::ResetOffsets)),
    (Method::GET, "/connector-plugins", "The catalogue of connectors", |it| Ok(Action::Plugins { connectors_only: !it.has("connectorsOnly", "false") })),
    (Method::GET, "/connector-plugins/{plugin}/config", "A plugin's settings", |it| Ok(Action::PluginSettings(it.part("plugin")))),
    (Method::PUT, "/connector-plugins/{plugin}/config/validate", "Check a configuration", |it| Ok(Action::Validate(it.part("plugin"), it.json()?))),
];

fn respond(outcome: Result<Answer>) -> Response {
    let status = |code| StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    match outcome {
        Ok((code, Json::Null)) => status(code).into_response(),
        Ok((code, document)) => (status(code), Body(document)).into_response(),
        Err(refusal) => error_response(status(refusal.status), &refusal.message),
    }
}

fn whole(body: Payload) -> Result<Bytes> {
    body.map_err(|it| Refusal::new(it.status().as_u16(), "The body is larger than 2 MiB, or was cut off"))
}

impl Service {
    pub fn add_routes(self: &Arc<Self>, mut routes: Routes) -> Routes {
        for (method, path, summary, read) in ROUTES {
            let (service, read) = (self.clone(), *read);
            let handler =
                async move |Extension(visitor), path: Option<Path<_>>, RawQuery(query), body: Payload| {
                    let query =
                        form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
                    let call = whole(body).map(|body| Call {
                        path: path.map(|it| it.0).unwrap_or_default(),
                        query,
                        body,
                    });
                    respond(async { service.call(visitor, read(&call?)?).await }.await)
                };
            routes = routes
                .with(Route { method: method.clone(), path, access: Access::AsVisitor, summary }, handler);
        }
        let [root, health, hook] = std::array::from_fn(|_| self.clone());
        routes
            .with(
                Route::get("/", Access::AsVisitor, "The version, as Kafka Connect gives it"),
                async move || respond(root.root()),
            )
            .with(
                Route::get(
                    "/health",
                    Access::AsVisitor,
                    "Whether the connect service can read its definitions",
                ),
                async move || respond(health.health().await),
            )
            .with(
                Route::post(
                    "/connectors/{connector}/webhook",
                    Access::AsVisitor,
                    "Give a webhook's connector a record",
                ),
                async move |Extension(visitor), Path(name), headers: HeaderMap, body: Payload| {
                    respond(async { hook.post(visitor, name, &headers, whole(body)?).await }.await)
                },
            )
    }

    fn root(&self) -> Result<Answer> {
        let cluster = self.attached()?.1.cluster_id();
        Ok((200, json!({ "version": env!("CARGO_PKG_VERSION"), "commit": "", "kafka_cluster_id": cluster })))
    }

    /// A service that is not in use is not started for this.
    async fn health(&self) -> Result<Answer> {
        self.attached()?;
        if self.running.get().is_some() {
            self.node()?.run(async |node| node.book.newest().await).await?;
        }
        Ok((200, json!({ "status": "healthy", "message": "The service is ready." })))
    }

    async fn post(&self, visitor: Visitor, name: String, headers: &HeaderMap, body: Bytes) -> Result<Answer> {
        let shown = headers
            .iter()
            .filter(|(name, _)| !["authorization", "proxy-authorization", "cookie"].contains(&name.as_str()));
        let headers = shown
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()))
            .collect();
        let work = async move |node: Arc<crate::Node>| {
            let known = node.book.known().filter(|book| book.connectors.contains_key(&name));
            let book = if let Some(book) = known { book } else { node.book.newest().await? };
            let connector = find(&book, &name)?;
            let has_hook = node
                .site
                .plugin(&connector.config["connector.class"])
                .is_some_and(|it| it.about.name.ends_with("webhook"));
            let topic = connector.config.get("kafka.topic").filter(|_| has_hook);
            let topic =
                topic.ok_or_else(|| Refusal::new(404, format_args!("Connector {name} has no webhook")))?;
            task::require(&visitor, Operation::Write, topic.trim()).map_err(|_| {
                Refusal::new(
                    403,
                    format_args!(
                        "{} needs an ACL that allows Write on the connector's topic",
                        visitor.principal()
                    ),
                )
            })?;
            let place = members::place(&node.tasks.members.borrow(), &name, &connector, 0);
            let place =
                place.ok_or_else(|| Refusal::unavailable("no node runs its task now; send it again"))?;
            node.ask::<()>(place, &Question::Post((name, 0), Posted { headers, body }))
                .await
                .map(|()| (204, Json::Null))
        };
        self.node()?.run(work).await
    }
}
