//! DeleteTopics (key 20), versions 1-6.
//!
//! From version 6 a topic is given by name or by id. One that is asked for twice, in either way, is
//! refused and stays. A caller that may not describe a topic learns neither whether its name exists nor
//! which name its id has.

use kasen_metadata::{Image, controller};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::delete_topics_response::DeletableTopicResult;
use kasen_wire::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, TopicId};

use crate::admin::{Terms, code_and_message, drop_repeats, invalid_request, named_twice};
use crate::api::{Api, Caller};
use crate::quotas::Mutations;

pub const API: Api = Api::new(ApiKey::DeleteTopics, 1..=6);

const FIRST_WITH_STRICT_QUOTA: i16 = 5;

pub async fn handle(caller: &Caller, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let DeleteTopicsRequest { mut topics, topic_names, timeout_ms } = request;
    let by_name = |name| DeleteTopicState { name: Some(name), topic_id: TopicId::ZERO };
    topics.extend(topic_names.into_iter().map(by_name));
    let known = caller.broker.quorum.image();

    let key = |topic: &DeleteTopicState| match (&topic.name, known.topic_by_id(topic.topic_id)) {
        (None, Some(found)) if is_visible(caller, &found.name) => {
            (Some(found.name.to_string()), TopicId::ZERO)
        }
        _ => (topic.name.clone(), topic.topic_id),
    };
    let repeats = drop_repeats(&mut topics, key);
    let mut mutations = Mutations::of(caller, FIRST_WITH_STRICT_QUOTA, false);
    let delete = |image: &Image, topic: &DeleteTopicState| {
        if repeats.contains(&key(topic)) {
            return Err(named_twice());
        }
        let (records, gone) = controller::delete_topic(image, resolve(caller, image, topic)?)?;
        mutations.admit(gone.partitions.len()).map(|()| (records, gone))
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
            Err(_) if error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED => (key(&asked).0, asked.topic_id),
            Err(_) => (asked.name, asked.topic_id),
        };
        DeletableTopicResult { name, topic_id, error_code, error_message }
    });
    DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: mutations.throttle_time_ms() }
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

fn is_visible(caller: &Caller, topic: &str) -> bool {
    caller.has_on_cluster(Operation::Delete)
        || caller.may_quietly(Operation::Describe, ResourceType::Topic, topic)
}

/// The id to delete, if the caller may.
fn resolve(caller: &Caller, image: &Image, topic: &DeleteTopicState) -> Result<TopicId, ApiError> {
    let require = |operation, name: &str| match caller.has_on_cluster(Operation::Delete) {
        true => Ok(()),
        false => caller.require(operation, ResourceType::Topic, name),
    };
    match (&topic.name, topic.topic_id) {
        (Some(name), TopicId::ZERO) => {
            if !is_visible(caller, name) {
                // Delete implies Describe, so it is the one to ask for.
                require(Operation::Delete, name)?;
                require(Operation::Describe, name)?;
            }
            let found = image.topic(name).ok_or_else(|| {
                ApiError::new(
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    format!("Topic '{name}' does not exist."),
                )
            })?;
            require(Operation::Delete, name)?;
            Ok(found.id)
        }
        (None, id) if !id.is_zero() => {
            image.topic_by_id(id).map_or(Ok(()), |found| require(Operation::Delete, &found.name))?;
            Ok(id)
        }
        _ => Err(invalid_request("Give either the topic's name or its id.")),
    }
}
