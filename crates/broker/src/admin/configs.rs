//! The resources that have settings, and the one way in which both alter requests change them.

use kasen_metadata::{ConfigResource, Configs, Decision, Image, OFFSETS_TOPIC, controller};
use kasen_settings::{Change, Resource, Scope, Settings, SettingsError};
use kasen_wire::{ApiError, ErrorCode, NodeId};

use super::topics::absence;
use super::{Terms, invalid_request, named_twice, repeated};
use crate::Broker;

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
    ThisBroker,
    Cluster,
}

impl Target<'_> {
    /// A broker's settings include its own file, so only that broker can describe or check them.
    pub fn parse(kind: i8, name: &str, this_node: NodeId) -> Result<Target<'_>, ApiError> {
        let refusal = match kind {
            resource_type::TOPIC => return Ok(Target::Topic(name)),
            resource_type::BROKER if name.is_empty() => return Ok(Target::Cluster),
            resource_type::BROKER if name.parse() == Ok(this_node.0) => return Ok(Target::ThisBroker),
            resource_type::BROKER => {
                format!(
                    "This is broker {this_node}, not '{name}'; name it, or '' for the cluster's defaults."
                )
            }
            resource_type::BROKER_LOGGER => {
                "Kasen has no Log4j loggers; set logging.level instead.".to_owned()
            }
            resource_type::CLIENT_METRICS => "Kasen does not collect client telemetry.".to_owned(),
            resource_type::GROUP => {
                "Classic groups have no settings of their own; set the broker's.".to_owned()
            }
            _ => format!("Resource type {kind} is unknown."),
        };
        Err(invalid_request(refusal))
    }
}

/// The changes that a request makes to one resource.
pub struct Alteration<'a> {
    pub kind: i8,
    pub name: &'a str,
    /// Whether settings that are not named go back to their defaults.
    pub replaces_all: bool,
    pub changes: Result<Vec<(&'a str, Change<'a>)>, ApiError>,
}

pub fn required<'a>(key: &str, value: &'a Option<String>) -> Result<&'a str, ApiError> {
    value.as_deref().ok_or_else(|| invalid_request(format!("{key} is null; give it a value, or delete it.")))
}

/// There is an outcome for each alteration, in order. Those that succeed are in effect here on return.
pub async fn alter(
    broker: &Broker,
    alterations: &[Alteration<'_>],
    validate_only: bool,
) -> Vec<Result<(), ApiError>> {
    let repeats = repeated(alterations.iter().map(|alteration| (alteration.kind, alteration.name)));
    let settings = broker.view().settings.clone();
    let decide = |image: &Image, alteration: &Alteration<'_>| {
        if repeats.contains(&(alteration.kind, alteration.name)) {
            return Err(named_twice());
        }
        decide(image, &settings, alteration)
    };
    broker.change_each(Terms { validate_only, ..Terms::default() }, alterations, |_| Ok(()), decide).await
}

fn decide(image: &Image, settings: &Settings, alteration: &Alteration<'_>) -> Decision<()> {
    let changes = alteration.changes.as_ref().map_err(Clone::clone)?;
    if let Some(key) = repeated(changes.iter().map(|(key, _)| key)).first() {
        return Err(invalid_request(format!("{key} is changed twice; change it once.")));
    }
    let this_node = NodeId(settings.node_id);
    let target = Target::parse(alteration.kind, alteration.name, this_node)?;
    let (kind, resource) = match target {
        Target::Topic("") => {
            return Err(invalid_request("Name a topic; defaults for topics are broker settings."));
        }
        Target::Topic(name) => {
            controller::check_topic_name(name)?;
            (Resource::Topic, image.topic(name).map(|topic| ConfigResource::Topic(topic.id)))
        }
        Target::ThisBroker => (Resource::Broker, Some(ConfigResource::Broker(this_node))),
        Target::Cluster => (Resource::Broker, Some(ConfigResource::Cluster)),
    };

    let kept = resource.filter(|_| !alteration.replaces_all).and_then(|resource| image.configs(resource));
    let mut configs = kept.cloned().unwrap_or_default();
    for &(key, change) in changes {
        kasen_settings::alter(kind, &mut configs, key, change).map_err(invalid_config)?;
    }
    // The view may be behind the decisions that came just before this one.
    let settings = || settings.with_dynamic(image.default_broker_configs(), image.broker_configs(this_node));
    match target {
        Target::Topic(name) => check_topic_configs(&settings(), name, &configs)?,
        Target::ThisBroker => check_broker_configs(&settings(), Scope::Broker, &configs)?,
        Target::Cluster => check_broker_configs(&settings(), Scope::Cluster, &configs)?,
    }
    // As in Kafka, a bad value is reported ahead of a missing topic.
    controller::set_configs(image, resource.ok_or_else(|| absence(alteration.name))?, configs)
}

pub fn check_topic_configs(settings: &Settings, name: &str, configs: &Configs) -> Result<(), ApiError> {
    check_sizes(configs)?;
    settings.validate_topic(configs).map_err(invalid_config)?;
    if name == OFFSETS_TOPIC {
        let topic = settings.topic(configs);
        // The topic must say so itself, because the broker's default can change.
        if !configs.contains_key("cleanup.policy") || !topic.compact || topic.delete {
            let message = format!(
                "{OFFSETS_TOPIC} must have cleanup.policy=compact, or retention would remove committed \
                 offsets; keep that setting, and use offsets.retention.minutes to expire them."
            );
            return Err(ApiError::new(ErrorCode::INVALID_CONFIG, message));
        }
    }
    Ok(())
}

fn check_broker_configs(settings: &Settings, scope: Scope, configs: &Configs) -> Result<(), ApiError> {
    check_sizes(configs)?;
    // Kafka's code for a bad broker setting is not INVALID_CONFIG.
    settings.validate_dynamic(scope, configs).map_err(|error| invalid_request(error.to_string()))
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
