//! The resources that have settings, and the one way in which both alter requests change them.
//!
//! A broker's settings include its own file, and bound those of groups, so a change to either is checked on the
//! broker that was asked. The controller then checks only what holds for every node, and commits it.

use std::collections::BTreeSet;

use kasen_metadata::{
    ConfigResource, Configs, Decision, Image, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, controller,
    is_tiering_enabled,
};
use kasen_settings::{Change, Resource, Scope, Settings, SettingsError};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::{ApiError, ErrorCode, NodeId};

use super::topics::absence;
use super::{Terms, invalid_request, named_twice, repeated};
use crate::api::Caller;
use crate::security::certificates;

/// Kafka's codes for the kinds of resource.
pub mod resource_type {
    pub const TOPIC: i8 = 2;
    pub const BROKER: i8 = 4;
    pub const BROKER_LOGGER: i8 = 8;
    pub const CLIENT_METRICS: i8 = 16;
    pub const GROUP: i8 = 32;

    pub fn is_known(code: i8) -> bool {
        matches!(code, TOPIC | BROKER | BROKER_LOGGER | CLIENT_METRICS | GROUP)
    }
}

const MAX_KEY_BYTES: usize = 255;
/// What fits a string field. Appending to a list could otherwise pass it.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Topic(&'a str),
    Broker(NodeId),
    Cluster,
    Group(&'a str),
}

impl Target<'_> {
    /// Refuses every broker but this one.
    pub fn parse_here(kind: i8, name: &str, this_node: NodeId) -> Result<Target<'_>, ApiError> {
        match Target::parse(kind, name)? {
            Target::Broker(id) if id != this_node => Err(invalid_request(format!(
                "This is broker {this_node}, not {id}; send the request to that broker."
            ))),
            target => Ok(target),
        }
    }

    fn parse(kind: i8, name: &str) -> Result<Target<'_>, ApiError> {
        let refusal = match kind {
            resource_type::TOPIC => return Ok(Target::Topic(name)),
            resource_type::BROKER if name.is_empty() => return Ok(Target::Cluster),
            resource_type::BROKER => match name.parse() {
                Ok(id @ 0..) => return Ok(Target::Broker(NodeId(id))),
                _ => format!("'{name}' is not a broker's id; give one, or '' for the cluster's defaults."),
            },
            resource_type::BROKER_LOGGER => {
                "Kasen has no Log4j loggers; set logging.level instead.".to_owned()
            }
            resource_type::CLIENT_METRICS => "Kasen does not collect client telemetry.".to_owned(),
            resource_type::GROUP if !name.is_empty() => return Ok(Target::Group(name)),
            resource_type::GROUP => "Name a group; defaults for groups are broker settings.".to_owned(),
            _ => format!("Resource type {kind} is unknown."),
        };
        Err(invalid_request(refusal))
    }
}

/// Whatever is neither a topic nor a group belongs to the cluster.
pub fn permit(caller: &Caller, operation: Operation, kind: i8, name: &str) -> Result<(), ApiError> {
    Ok(match kind {
        resource_type::TOPIC => caller.require(operation, ResourceType::Topic, name),
        resource_type::GROUP => caller.require(operation, ResourceType::Group, name),
        _ if resource_type::is_known(kind) => caller.require_on_cluster(operation),
        // It is refused as unknown.
        _ => Ok(()),
    }?)
}

/// The changes that a request makes to one resource.
pub struct Alteration<'a> {
    pub kind: i8,
    pub name: &'a str,
    /// Whether settings that are not named go back to their defaults.
    pub replaces_all: bool,
    pub changes: Result<Vec<(&'a str, Change<'a>)>, ApiError>,
}

impl Alteration<'_> {
    fn key(&self) -> (i8, &str) {
        (self.kind, self.name)
    }

    fn permit(&self, caller: &Caller) -> Result<(), ApiError> {
        permit(caller, Operation::AlterConfigs, self.kind, self.name)
    }

    fn check_form(&self, repeats: &BTreeSet<(i8, &str)>) -> Result<(), ApiError> {
        if repeats.contains(&self.key()) {
            return Err(named_twice());
        }
        let changes = self.changes.as_ref().map_err(Clone::clone)?;
        match repeated(changes.iter().map(|(key, _)| key)).first() {
            Some(key) => Err(invalid_request(format!("{key} is changed twice; change it once."))),
            None => Ok(()),
        }
    }

    fn applied_to(&self, kind: Resource, stored: Option<&Configs>) -> Result<Configs, ApiError> {
        let mut configs = stored.filter(|_| !self.replaces_all).cloned().unwrap_or_default();
        for &(key, change) in self.changes.as_ref().map_err(Clone::clone)? {
            kasen_settings::alter(kind, &mut configs, key, change).map_err(invalid_config)?;
        }
        check_sizes(&configs).map(|()| configs)
    }
}

pub fn required<'a>(key: &str, value: &'a Option<String>) -> Result<&'a str, ApiError> {
    value.as_deref().ok_or_else(|| invalid_request(format!("{key} is null; give it a value, or delete it.")))
}

/// The handler of either request. They differ in how a change is spelled, and in the names of their types.
macro_rules! alter_configs_handler {
    ($request:ident => $response:ident of $result:ident, replaces_all: $replaces_all:literal, $change:path) => {
        pub async fn handle(caller: &$crate::api::Caller, mut request: $request) -> $response {
            use $crate::admin::{code_and_message, configs};

            let alterations = Vec::from_iter(request.resources.iter().map(|resource| configs::Alteration {
                kind: resource.resource_type,
                name: &resource.resource_name,
                replaces_all: $replaces_all,
                changes: resource.configs.iter().map($change).collect(),
            }));
            let outcomes = if caller.on_controller_listener {
                configs::commit(caller, &alterations, request.validate_only).await
            } else {
                configs::check_here(caller, &alterations).await
            };
            let mut responses =
                Vec::from_iter(alterations.iter().zip(&outcomes).map(|(alteration, outcome)| {
                    let (error_code, error_message) = code_and_message(outcome);
                    let (resource_type, resource_name) = (alteration.kind, alteration.name.to_owned());
                    $result { error_code, error_message, resource_type, resource_name }
                }));
            if !caller.on_controller_listener && outcomes.iter().any(Result::is_ok) {
                let mut has_passed = outcomes.iter().map(Result::is_ok);
                request.resources.retain(|_| has_passed.next() == Some(true));
                let decided = caller.forward(caller.version, &request).await.responses;
                let passed = responses.iter_mut().filter(|response| !response.error_code.is_error());
                passed.zip(decided).for_each(|(response, decided)| *response = decided);
            }
            $response { responses, throttle_time_ms: 0 }
        }
    };
}
pub(crate) use alter_configs_handler;

/// Which alterations the controller may be asked for. There is an outcome for each, in order.
pub async fn check_here(caller: &Caller, alterations: &[Alteration<'_>]) -> Vec<Result<(), ApiError>> {
    let repeats = repeated(alterations.iter().map(Alteration::key));
    let mut outcomes = Vec::new();
    for alteration in alterations {
        outcomes.push(check_one_here(caller, alteration, &repeats).await);
    }
    outcomes
}

async fn check_one_here(
    caller: &Caller,
    alteration: &Alteration<'_>,
    repeats: &BTreeSet<(i8, &str)>,
) -> Result<(), ApiError> {
    let broker = &caller.broker;
    let view = broker.view();
    alteration.check_form(repeats)?;
    if alteration.kind != resource_type::TOPIC {
        alteration.permit(caller)?;
    }
    let (scope, stored) = match Target::parse_here(alteration.kind, alteration.name, broker.node_id)? {
        Target::Topic(_) => return Ok(()),
        Target::Group(name) => {
            let configs = alteration.applied_to(Resource::Group, Some(view.image.group_configs(name)))?;
            return view.settings.validate_group(&configs).map_err(invalid_config);
        }
        Target::Broker(id) => (Scope::Broker, view.image.broker_configs(id)),
        Target::Cluster => (Scope::Cluster, view.image.default_broker_configs()),
    };
    let configs = alteration.applied_to(Resource::Broker, Some(stored))?;
    view.settings.validate_dynamic(scope, &configs).map_err(invalid_broker_config)?;
    let keys = Vec::from_iter(alteration.changes.iter().flatten().map(|(key, _)| *key));
    certificates::check_change(broker, &view.settings.with_stored(scope, &configs), &keys).await
}

/// On the active controller. There is an outcome for each alteration, in order.
pub async fn commit(
    caller: &Caller,
    alterations: &[Alteration<'_>],
    validate_only: bool,
) -> Vec<Result<(), ApiError>> {
    let broker = &caller.broker;
    let repeats = repeated(alterations.iter().map(Alteration::key));
    let decide = |image: &Image, alteration: &Alteration<'_>| {
        alteration.check_form(&repeats)?;
        alteration.permit(caller)?;
        decide(image, &broker.settings, alteration)
    };
    broker.change_each(Terms { validate_only, ..Terms::default() }, alterations, |_| Ok(()), decide).await
}

fn decide(image: &Image, settings: &Settings, alteration: &Alteration<'_>) -> Decision<()> {
    let (scope, resource) = match Target::parse(alteration.kind, alteration.name)? {
        Target::Topic(name) => return decide_for_topic(image, settings, name, alteration),
        Target::Group(name) => {
            let configs = alteration.applied_to(Resource::Group, Some(image.group_configs(name)))?;
            Resource::Group.validate_values(&configs).map_err(invalid_config)?;
            return controller::set_group_configs(image, name, configs);
        }
        Target::Broker(id) if image.broker(id).is_none() && image.controller_features(id).is_none() => {
            let message = format!("No node with the id {id} is registered.");
            return Err(ApiError::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message));
        }
        Target::Broker(id) => (Scope::Broker, ConfigResource::Broker(id)),
        Target::Cluster => (Scope::Cluster, ConfigResource::Cluster),
    };
    let configs = alteration.applied_to(Resource::Broker, image.configs(resource))?;
    kasen_settings::validate_live_values(scope, &configs).map_err(invalid_broker_config)?;
    controller::set_configs(image, resource, configs)
}

fn decide_for_topic(
    image: &Image,
    settings: &Settings,
    name: &str,
    alteration: &Alteration<'_>,
) -> Decision<()> {
    if name.is_empty() {
        return Err(invalid_request("Name a topic; defaults for topics are broker settings."));
    }
    controller::check_topic_name(name)?;
    let topic = image.topic(name);
    let configs = alteration.applied_to(Resource::Topic, topic.map(|topic| &topic.configs))?;
    let own = image.broker_configs(NodeId(settings.node_id));
    let settings = settings.with_dynamic(image.default_broker_configs(), own);
    check_topic_configs(&settings, name, &configs)?;
    // As in Kafka, a bad value is reported ahead of a missing topic.
    let topic = topic.ok_or_else(|| absence(name))?;
    let mut partitions = 0..topic.partitions.len() as i32;
    if is_tiering_enabled(&topic.configs) || partitions.any(|index| image.tiered(topic.id, index).is_some()) {
        settings.validate_tiered_topic(&configs).map_err(invalid_config)?;
    }
    controller::set_configs(image, ConfigResource::Topic(topic.id), configs)
}

pub fn check_topic_configs(settings: &Settings, name: &str, configs: &Configs) -> Result<(), ApiError> {
    check_sizes(configs)?;
    settings.validate_topic(configs).map_err(invalid_config)?;
    let (contents, expiry) = match name {
        OFFSETS_TOPIC => ("committed offsets", "offsets.retention.minutes"),
        TRANSACTIONS_TOPIC => ("transactional ids", "transactional.id.expiration.ms"),
        _ => return Ok(()),
    };
    let topic = settings.topic(configs);
    if topic.tiering.enabled {
        let message =
            format!("{name} cannot be tiered, because its coordinators must load it without the bucket.");
        return Err(ApiError::new(ErrorCode::INVALID_CONFIG, message));
    }
    // The topic must say so itself, because the broker's default can change.
    if !configs.contains_key("cleanup.policy") || !topic.compact || topic.delete {
        let message = format!(
            "{name} must have cleanup.policy=compact, or retention would remove {contents}; keep that \
             setting, and use {expiry} to expire them."
        );
        return Err(ApiError::new(ErrorCode::INVALID_CONFIG, message));
    }
    Ok(())
}

/// Kafka's code for a bad broker setting is not INVALID_CONFIG.
fn invalid_broker_config(error: SettingsError) -> ApiError {
    invalid_request(error.to_string())
}

fn check_sizes(configs: &Configs) -> Result<(), ApiError> {
    if configs.iter().any(|(key, value)| key.len() > MAX_KEY_BYTES || value.len() > MAX_VALUE_BYTES) {
        let message =
            format!("A setting's key may have {MAX_KEY_BYTES} bytes, and its value {MAX_VALUE_BYTES}.");
        return Err(ApiError::new(ErrorCode::INVALID_CONFIG, message));
    }
    Ok(())
}

fn invalid_config(error: SettingsError) -> ApiError {
    ApiError::new(ErrorCode::INVALID_CONFIG, error.to_string())
}
