//! What a quota is made of. Enums are stored by position, so add at the end.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode};
use serde::{Deserialize, Serialize};

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";
pub(super) const IP: &str = "ip";

/// Kafka lets a whole number be off by this much.
const ROUNDING: f64 = 1e-6;

/// `None` is the default, which stands for each name that has no quota of its own.
pub type Name = Option<Arc<str>>;

/// Whom a quota is set for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Entity {
    User(Name),
    Client(Name),
    UserAndClient(Name, Name),
    Address(Option<IpAddr>),
}

impl Entity {
    /// From the entity types and names in a request.
    pub fn parse<'a>(
        parts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Result<Entity, ApiError> {
        let (mut user, mut client, mut address) = (None, None, None);
        for (kind, name) in parts {
            let slot = match kind {
                USER => &mut user,
                CLIENT_ID => &mut client,
                IP => &mut address,
                _ => return Err(invalid(unknown_type(kind))),
            };
            if name == Some("") {
                return Err(invalid(format!("The {kind} is empty; name one, or send null for the default.")));
            }
            if slot.replace(name.map(Arc::<str>::from)).is_some() {
                return Err(invalid(format!("The entity has two parts of type {kind}; give one.")));
            }
        }
        match (user, client, address) {
            (Some(user), None, None) => Ok(Entity::User(user)),
            (None, Some(client), None) => Ok(Entity::Client(client)),
            (Some(user), Some(client), None) => Ok(Entity::UserAndClient(user, client)),
            (None, None, Some(name)) => name.as_deref().map(parse_address).transpose().map(Entity::Address),
            (None, None, None) => Err(invalid("The entity is empty; give a user, a client-id or an ip.")),
            (_, _, Some(_)) => Err(invalid(ADDRESS_STANDS_ALONE)),
        }
    }

    /// The reverse of [`Entity::parse`].
    pub fn parts(&self) -> Vec<(&'static str, Option<String>)> {
        let text = |name: &Name| name.as_deref().map(str::to_owned);
        match self {
            Entity::User(user) => vec![(USER, text(user))],
            Entity::Client(client) => vec![(CLIENT_ID, text(client))],
            Entity::UserAndClient(user, client) => vec![(USER, text(user)), (CLIENT_ID, text(client))],
            Entity::Address(address) => vec![(IP, address.map(|address| address.to_string()))],
        }
    }

    pub(super) fn keys(&self) -> &'static [Key] {
        match self {
            Entity::Address(_) => &[Key::ConnectionCreation],
            _ => &[Key::ProducerBytes, Key::ConsumerBytes, Key::RequestTime, Key::ControllerMutation],
        }
    }
}

pub(super) const ADDRESS_STANDS_ALONE: &str = "An ip cannot be combined with a user or a client-id.";

pub(super) fn unknown_type(kind: &str) -> String {
    format!("{kind:?} is not an entity type; use {USER}, {CLIENT_ID} or {IP}.")
}

/// Host names are refused: nodes could resolve one differently, and a quota would then miss silently.
pub(super) fn parse_address(text: &str) -> Result<IpAddr, ApiError> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    match bare.parse::<IpAddr>() {
        Ok(address) => Ok(address.to_canonical()),
        Err(_) => Err(invalid(format!("{text:?} is not an IP address; give one such as 192.0.2.7."))),
    }
}

pub(super) fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, message)
}

/// What a quota limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    ProducerBytes,
    ConsumerBytes,
    /// In percent of one thread.
    RequestTime,
    /// Partitions that are created or deleted.
    ControllerMutation,
    ConnectionCreation,
}

impl Key {
    pub const ALL: [Key; 5] = [
        Key::ProducerBytes,
        Key::ConsumerBytes,
        Key::RequestTime,
        Key::ControllerMutation,
        Key::ConnectionCreation,
    ];

    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            Key::ProducerBytes => "producer_byte_rate",
            Key::ConsumerBytes => "consumer_byte_rate",
            Key::RequestTime => "request_percentage",
            Key::ControllerMutation => "controller_mutation_rate",
            Key::ConnectionCreation => "connection_creation_rate",
        }
    }

    /// Checks a value that is asked for.
    pub fn rate(self, value: f64) -> Result<Rate, ApiError> {
        let largest_whole = match self {
            Key::ProducerBytes | Key::ConsumerBytes => Some(i64::MAX),
            Key::ConnectionCreation => Some(i32::MAX.into()),
            Key::RequestTime | Key::ControllerMutation => None,
        };
        let allowed = match largest_whole {
            Some(largest) if !(1.0..=largest as f64).contains(&value) || value.fract() > ROUNDING => {
                format!("a whole number from 1 to {largest}")
            }
            None if !(value.is_finite() && value > 0.0) => "a number greater than 0".to_owned(),
            _ => return Ok(Rate(value)),
        };
        Err(invalid(format!("{self} cannot be {value:?}; give {allowed}, or remove the quota.")))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// An amount per second: finite, and greater than zero. [`Key::rate`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate(f64);

impl Eq for Rate {}

impl Rate {
    pub fn get(self) -> f64 {
        self.0
    }
}
