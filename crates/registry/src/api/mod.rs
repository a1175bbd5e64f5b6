//! Confluent Schema Registry's REST API. Each route is a pure function of the state and the call.

mod call;
mod compatibility;
mod deletion;
mod local;
mod reading;
mod registration;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Extension, Path, RawQuery};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use call::Call;
use kasen_http::{Access, Route, Routes, Visitor};
use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::{self, AlterConfigs, Delete, Describe, DescribeConfigs, Write};
use serde_json::{Value, json};

use crate::error::Code;
use crate::state::State;
use crate::store::{Decision, Store};
use crate::{Registry, Result, on_worker};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

enum Answer {
    Json(Value),
    Schema(String),
}

#[derive(Clone, Copy)]
enum Work {
    Read(fn(&State, &Call) -> Result<Answer>),
    /// What it finds never changes, so it is answered from memory, also while the topic has no leader.
    Recall(fn(&State, &Call) -> Result<Answer>),
    /// With its name in the audit log.
    Change(&'static str, fn(&State, &Call) -> Decision<Answer>),
}

/// The operation is needed on the path's subject. Without one, those on settings are needed on the cluster, and
/// the others show only what the caller may describe.
#[rustfmt::skip]
const ROUTES: &[(Method, &str, Operation, Work, &str)] = &[
    (Method::GET, "/schemas", Describe, Work::Read(reading::schemas), "The versions of all subjects"),
    (Method::GET, "/schemas/types", Describe, Work::Recall(reading::types), "The types of schema"),
    (Method::GET, "/schemas/ids/{id}", Describe, Work::Recall(reading::by_id), "The schema with an id"),
    (Method::GET, "/schemas/ids/{id}/schema", Describe, Work::Recall(reading::text_by_id), "Only its text"),
    (Method::GET, "/schemas/ids/{id}/subjects", Describe, Work::Read(reading::subjects_of_id), "The subjects that have it"),
    (Method::GET, "/schemas/ids/{id}/versions", Describe, Work::Read(reading::versions_of_id), "The versions that have it"),
    (Method::GET, "/subjects", Describe, Work::Read(reading::subjects), "The subjects"),
    (Method::POST, "/subjects/{subject}", Describe, Work::Read(registration::look_up), "The version that has a schema"),
    (Method::DELETE, "/subjects/{subject}", Delete, Work::Change("DeleteSubject", deletion::subject), "Delete a subject"),
    (Method::GET, "/subjects/{subject}/metadata", Describe, Work::Read(reading::by_metadata), "The latest version with some metadata"),
    (Method::GET, "/subjects/{subject}/versions", Describe, Work::Read(reading::versions), "A subject's versions"),
    (Method::POST, "/subjects/{subject}/versions", Write, Work::Change("RegisterSchema", registration::register), "Register a schema"),
    (Method::GET, "/subjects/{subject}/versions/{version}", Describe, Work::Read(reading::version), "One version"),
    (Method::DELETE, "/subjects/{subject}/versions/{version}", Delete, Work::Change("DeleteSchemaVersion", deletion::version), "Delete a version"),
    (Method::GET, "/subjects/{subject}/versions/{version}/schema", Describe, Work::Read(reading::text), "Only its text"),
    (Method::GET, "/subjects/{subject}/versions/{version}/referencedby", Describe, Work::Read(reading::referrers), "The ids that refer to it"),
    (Method::POST, "/compatibility/subjects/{subject}/versions", Describe, Work::Read(compatibility::test), "Whether a schema could be registered"),
    (Method::POST, "/compatibility/subjects/{subject}/versions/{version}", Describe, Work::Read(compatibility::test), "Whether a schema fits one version"),
    (Method::GET, "/config", DescribeConfigs, Work::Read(settings::config), "The registry's compatibility settings"),
    (Method::PUT, "/config", AlterConfigs, Work::Change("AlterSchemaConfig", settings::set_config), "Change them"),
    (Method::DELETE, "/config", AlterConfigs, Work::Change("DeleteSchemaConfig", settings::delete_config), "Reset them"),
    (Method::GET, "/config/{subject}", DescribeConfigs, Work::Read(settings::config), "A subject's compatibility settings"),
    (Method::PUT, "/config/{subject}", AlterConfigs, Work::Change("AlterSchemaConfig", settings::set_config), "Change them"),
    (Method::DELETE, "/config/{subject}", AlterConfigs, Work::Change("DeleteSchemaConfig", settings::delete_config), "Remove them"),
    (Method::GET, "/mode", DescribeConfigs, Work::Read(settings::mode), "The registry's mode"),
    (Method::PUT, "/mode", AlterConfigs, Work::Change("AlterSchemaMode", settings::set_mode), "Change it"),
    (Method::DELETE, "/mode", AlterConfigs, Work::Change("DeleteSchemaMode", settings::delete_mode), "Reset it"),
    (Method::GET, "/mode/{subject}", DescribeConfigs, Work::Read(settings::mode), "A subject's mode"),
    (Method::PUT, "/mode/{subject}", AlterConfigs, Work::Change("AlterSchemaMode", settings::set_mode), "Change it"),
    (Method::DELETE, "/mode/{subject}", AlterConfigs, Work::Change("DeleteSchemaMode", settings::delete_mode), "Remove it"),
];

type Variables = std::result::Result<Path<BTreeMap<String, String>>, PathRejection>;
type Body = std::result::Result<Bytes, BytesRejection>;

impl Registry {
    pub fn add_routes(self: &Arc<Self>, routes: Routes) -> Routes {
        ROUTES.iter().cloned().fold(routes, |routes, (method, path, operation, work, summary)| {
            let is_global =
                matches!(operation, AlterConfigs | DescribeConfigs) && !path.contains("{subject}");
            let access = if is_global { Access::Cluster(operation) } else { Access::AsVisitor };
            let registry = self.clone();
            let handler = async move |Extension(visitor): Extension<Visitor>,
                                      variables: Variables,
                                      RawQuery(query),
                                      body: Body| {
                let answer = async {
                    let body = body.map_err(|_| {
                        Code::TooLarge.because("The request is cut short, or larger than 2 MiB")
                    })?;
                    let Path(variables) =
                        variables.map_err(|error| Code::BadRequest.because(error.body_text()))?;
                    let call = Call::new(visitor, variables, query.as_deref().unwrap_or_default(), body)?;
                    call.subject.iter().try_for_each(|subject| call.require(operation, subject))?;
                    registry.run(|store| perform(store, work, Arc::new(call))).await
                };
                respond(answer.await)
            };
            routes.with(Route { method, path, access, summary }, handler)
        })
    }
}

async fn perform(store: Arc<Store>, work: Work, call: Arc<Call>) -> Result<Answer> {
    let read_from = |state: Arc<State>, read: fn(&State, &Call) -> Result<Answer>| {
        let call = call.clone();
        on_worker(move || read(&state, &call))
    };
    match work {
        Work::Recall(read) => match read_from(store.known().unwrap_or_default(), read).await {
            Ok(answer) => Ok(answer),
            Err(_) => read_from(store.newest().await?, read).await,
        },
        Work::Read(read) => read_from(store.newest().await?, read).await,
        Work::Change(name, decide) => {
            let own = call.clone();
            match store.change(move |state| decide(state, &own)).await {
                Ok((answer, false)) => Ok(answer),
                Ok((answer, true)) => {
                    call.audit(name, ErrorCode::NONE);
                    Ok(answer)
                }
                Err(error) => {
                    let is_unknown = error.code.status() >= 500;
                    call.audit(
                        name,
                        if is_unknown { ErrorCode::REQUEST_TIMED_OUT } else { ErrorCode::INVALID_REQUEST },
                    );
                    Err(error)
                }
            }
        }
    }
}

fn respond(answer: Result<Answer>) -> Response {
    let (status, body) = match answer {
        Ok(Answer::Json(value)) => (200, value.to_string()),
        Ok(Answer::Schema(text)) => (200, text),
        Err(error) => (
            error.code.status(),
            json!({ "error_code": error.code as u16, "message": error.message }).to_string(),
        ),
    };
    let status = StatusCode::from_u16(status).expect("every code begins with a status");
    (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], body).into_response()
}

fn answer(value: impl serde::Serialize) -> Answer {
    Answer::Json(json!(value))
}
