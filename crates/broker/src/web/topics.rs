//! `/api/v1/topics`. A change takes the same way as a Kafka client's, so the same checks meet it.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Extension;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_http::{Visitor, error_response};
use kasen_wire::messages::CreateTopicsRequest;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use serde::Deserialize;
use serde_json::json;

use super::changes::status_of;
use super::gate::caller_of;
use crate::security::audit;

pub const PATH: &str = "/api/v1/topics";

const CREATE_TOPICS_VERSION: i16 = 7;
/// What the protocol can carry.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;
const CLUSTERS_CHOICE: i16 = -1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewTopic {
    name: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    #[serde(default)]
    configs: BTreeMap<String, String>,
}

pub async fn create(
    Extension(visitor): Extension<Visitor>,
    body: Result<Json<NewTopic>, JsonRejection>,
) -> Response {
    let NewTopic { name, partitions, replication_factor, configs } = match body {
        Ok(Json(topic)) => topic,
        Err(rejection) => return error_response(rejection.status(), &rejection.body_text()),
    };
    if configs.iter().flat_map(|(name, value)| [name, value]).any(|text| text.len() > MAX_TEXT_BYTES) {
        let message = format!("a setting's name and value may each have {MAX_TEXT_BYTES} bytes");
        return error_response(StatusCode::BAD_REQUEST, &message);
    }
    let configs = configs.into_iter().map(|(name, value)| CreatableTopicConfig { name, value: Some(value) });
    let topic = CreatableTopic {
        name: name.clone(),
        num_partitions: partitions.unwrap_or(CLUSTERS_CHOICE.into()),
        replication_factor: replication_factor.unwrap_or(CLUSTERS_CHOICE),
        assignments: Vec::new(),
        configs: configs.collect(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: 0, validate_only: false };
    // On a task of its own, so that a caller who hangs up cannot keep the change out of the audit log.
    let creation = tokio::spawn(async move {
        let caller = caller_of(&visitor);
        let response = caller.forward(CREATE_TOPICS_VERSION, &request).await;
        audit::changed(caller, &request, &response);
        response
    });
    let results = creation.await.map(|response| response.topics).unwrap_or_default();
    match results.into_iter().next() {
        Some(result) if !result.error_code.is_error() => {
            (StatusCode::CREATED, Json(json!({ "name": name }))).into_response()
        }
        Some(result) => {
            let message = result.error_message.unwrap_or_else(|| result.error_code.to_string());
            error_response(status_of(result.error_code), &message)
        }
        None => error_response(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping; ask another"),
    }
}
