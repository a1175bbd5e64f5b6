//! DeleteTopics (key 20), versions 1-6.
//!
//! From version 6 a topic is given by name or by id. One that is asked for twice, in either way, is
//! refused and stays.

use kasen_metadata::{Image, controller};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::delete_topics_response::DeletableTopicResult;
use kasen_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, TopicId};

use crate::admin::{Terms, code_and_message, drop_repeats, invalid_request, named_twice};
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DeleteTopics, 1..=6);

pub async fn handle(caller: &Caller, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let DeleteTopicsRequest { mut topics, topic_names, timeout_ms } = request;
    let by_name = |name| DeleteTopicState { name: Some(name), topic_id: TopicId::ZERO };
    topics.extend(topic_names.into_iter().map(by_name));
    let known = caller.broker.quorum.image();

    let key = |topic: &DeleteTopicState| match (&topic.name, known.topic_by_id(topic.topic_id)) {
        (None, Some(found)) => (Some(found.name.to_string()), TopicId::ZERO),
        _ => (topic.name.clone(), topic.topic_id),
    };
    let repeats = drop_repeats(&mut topics, key);
    let delete = |image: &Image, topic: &DeleteTopicState| {
        if repeats.contains(&key(topic)) {
            return Err(named_twice());
        }
        controller::delete_topic(image, resolve(image, topic)?)
    };
    let check_allowed = |_: &Image| check_allowed(caller.broker.settings.topics.allow_delete, caller.version);
    let terms = Terms::within(timeout_ms);
    let outcomes = caller.broker.change_each(terms, &topics, check_allowed, delete).await;

    let responses = topics.into_iter().zip(outcomes).map(|(asked, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        let (name, topic_id) = match outcome {
            Ok(topic) => {
                tracing::info!(topic = &*topic.name, id = %topic.id, "deleted a topic");
                (Some(topic.name.to_string()), topic.id)
            }
            Err(_) => (asked.name, asked.topic_id),
        };
        DeletableTopicResult { name, topic_id, error_code, error_message }
    });
    DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: 0 }
}

fn check_allowed(allow_delete: bool, version: i16) -> Result<(), ApiError> {
    // Clients of the earlier versions do not know the specific code.
    let code = if version < 3 { ErrorCode::INVALID_REQUEST } else { ErrorCode::TOPIC_DELETION_DISABLED };
    if allow_delete {
        Ok(())
    } else {
        Err(ApiError::new(code, "Deleting is off; set delete.topic.enable=true."))
    }
}

fn resolve(image: &Image, topic: &DeleteTopicState) -> Result<TopicId, ApiError> {
    match (&topic.name, topic.topic_id) {
        (Some(name), TopicId::ZERO) => image.topic(name).map(|topic| topic.id).ok_or_else(|| {
            ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("Topic '{name}' does not exist."))
        }),
        (None, id) if !id.is_zero() => Ok(id),
        _ => Err(invalid_request("Give either the topic's name or its id.")),
    }
}
