//! Limits on users, client ids and addresses.

use std::collections::BTreeMap;
use std::fmt;

use kasen_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kasen_wire::messages::describe_client_quotas_request::ComponentData;
use kasen_wire::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};

use super::{Admin, only};
use crate::config::require_short;
use crate::error::check;
use crate::{Error, Result};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

/// Which user, client id or address is meant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum QuotaName {
    /// Each one that has no quota of its own.
    Default,
    /// This one.
    Named(String),
}

impl QuotaName {
    fn to_wire(&self) -> Option<String> {
        match self {
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name.clone()),
        }
    }
}

impl From<&str> for QuotaName {
    fn from(name: &str) -> QuotaName {
        QuotaName::Named(name.into())
    }
}

impl fmt::Display for QuotaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            QuotaName::Default => "<default>",
            QuotaName::Named(name) => name,
        })
    }
}

/// Whom a quota limits: a user, a client id, both together, or an address.
///
/// ```
/// # use kasen_client::{QuotaEntity, QuotaName};
/// let entity = QuotaEntity::new().user("alice").client_id(QuotaName::Default);
/// assert_eq!(entity.to_string(), "user alice, client-id <default>");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct QuotaEntity {
    /// The principal's name, without `User:`.
    pub user: Option<QuotaName>,
    /// The `client.id`.
    pub client_id: Option<QuotaName>,
    /// An IP address.
    pub ip: Option<QuotaName>,
}

impl QuotaEntity {
    /// Nobody yet.
    pub fn new() -> QuotaEntity {
        QuotaEntity::default()
    }

    /// Sets the user.
    pub fn user(self, name: impl Into<QuotaName>) -> QuotaEntity {
        QuotaEntity { user: Some(name.into()), ..self }
    }

    /// Sets the client id.
    pub fn client_id(self, name: impl Into<QuotaName>) -> QuotaEntity {
        QuotaEntity { client_id: Some(name.into()), ..self }
    }

    /// Sets the address.
    pub fn ip(self, address: impl Into<QuotaName>) -> QuotaEntity {
        QuotaEntity { ip: Some(address.into()), ..self }
    }

    fn parts(&self) -> impl Iterator<Item = (&'static str, &QuotaName)> {
        let parts = [(USER, &self.user), (CLIENT_ID, &self.client_id), (IP, &self.ip)];
        parts.into_iter().filter_map(|(kind, name)| Some((kind, name.as_ref()?)))
    }

    fn with_part(self, kind: &str, name: Option<String>) -> Result<QuotaEntity> {
        let name = name.map_or(QuotaName::Default, QuotaName::Named);
        match kind {
            USER => Ok(self.user(name)),
            CLIENT_ID => Ok(self.client_id(name)),
            IP => Ok(self.ip(name)),
            _ => Err(Error::Protocol(format!(
                "the cluster has quotas by {kind:?}, which this client does not know"
            ))),
        }
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.parts().map(|(kind, name)| format!("{kind} {name}"))).join(", "))
    }
}

/// The limits of one entity.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quota {
    /// Whom they limit.
    pub entity: QuotaEntity,
    /// By Kafka's keys, such as `producer_byte_rate`.
    pub limits: BTreeMap<String, f64>,
}

/// A change to one limit.
#[derive(Clone, Debug)]
pub struct QuotaChange(OpData);

impl QuotaChange {
    /// Sets `producer_byte_rate`, `consumer_byte_rate`, `request_percentage` or `controller_mutation_rate`, or
    /// an address's `connection_creation_rate`. Each broker applies the limit by itself.
    pub fn set(key: impl Into<String>, value: f64) -> QuotaChange {
        QuotaChange(OpData { key: key.into(), value, remove: false })
    }

    /// Lifts a limit, so that a less specific one applies.
    pub fn remove(key: impl Into<String>) -> QuotaChange {
        QuotaChange(OpData { key: key.into(), value: 0.0, remove: true })
    }
}

impl Admin {
    /// The quotas of every entity that has the parts of `filter`, in order. [`QuotaEntity::new`] finds all.
    pub async fn describe_quotas(&self, filter: &QuotaEntity) -> Result<Vec<Quota>> {
        let component = |(kind, name): (&str, &QuotaName)| ComponentData {
            entity_type: kind.into(),
            match_type: (*name == QuotaName::Default).into(),
            r#match: name.to_wire(),
        };
        let request = DescribeClientQuotasRequest {
            components: filter.parts().map(component).collect(),
            strict: false,
        };
        let attempt = || async {
            let response = self.client.send_any(&request, ..).await?;
            check("the quotas", response.error_code, response.error_message.as_deref())?;
            Ok(response.entries.unwrap_or_default())
        };
        let mut quotas = Vec::new();
        for entry in self.client.retry(attempt).await? {
            let mut parts = entry.entity.into_iter();
            let entity = parts
                .try_fold(QuotaEntity::new(), |it, part| it.with_part(&part.entity_type, part.entity_name))?;
            quotas.push(Quota {
                entity,
                limits: entry.values.into_iter().map(|it| (it.key, it.value)).collect(),
            });
        }
        quotas.sort_by(|a, b| a.entity.cmp(&b.entity));
        Ok(quotas)
    }

    /// Changes some of an entity's limits, and leaves the others alone.
    pub async fn alter_quota(&self, entity: &QuotaEntity, changes: &[QuotaChange]) -> Result<()> {
        if entity.parts().next().is_none() {
            return Err(Error::Usage(
                "the quota is for nobody; name a user, a client id or an address".into(),
            ));
        }
        entity.parts().try_for_each(|(kind, name)| require_short(kind, &name.to_string()))?;
        let part = |(kind, name): (&str, &QuotaName)| EntityData {
            entity_type: kind.into(),
            entity_name: name.to_wire(),
        };
        let ops = changes.iter().map(|change| change.0.clone()).collect();
        let entries = vec![EntryData { entity: entity.parts().map(part).collect(), ops }];
        let request = AlterClientQuotasRequest { entries, validate_only: false };
        let attempt = || async {
            let answer = only(self.client.send_any(&request, ..).await?.entries)?;
            check(format_args!("the quota of {entity}"), answer.error_code, answer.error_message.as_deref())
        };
        self.client.retry(attempt).await
    }
}
