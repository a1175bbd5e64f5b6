//! One request: who sent it, and what its path, query and body say.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kasen_client::{Bytes, ErrorCode, Operation, ResourceType, TopicPartition};
use kasen_http::Visitor;
use kasen_inspect::span::partitions_of;
use kasen_wire::access::CLUSTER_NAME;
use kasen_wire::service_topics::is_internal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;

use crate::{MAX_READERS, Node, Refusal, Result};

/// The longest text that Kafka's requests can carry.
const MAX_NAME_BYTES: usize = i16::MAX as usize;

pub struct Call {
    pub node: Arc<Node>,
    pub visitor: Visitor,
    /// Empty unless the path has one.
    pub topic: String,
    pub query: Vec<(String, String)>,
    pub body: Bytes,
}

pub fn answer(body: impl Serialize) -> Result<Response> {
    Ok(Json(body).into_response())
}

/// A body that keeps its reader's places until it has been sent, so that stalled downloads cannot pile up.
pub fn holding(places: OwnedSemaphorePermit, text: String) -> Bytes {
    struct Held {
        text: String,
        _places: OwnedSemaphorePermit,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            self.text.as_bytes()
        }
    }
    Bytes::from_owner(Held { text, _places: places })
}

pub fn check_length(what: &str, text: &str) -> Result<()> {
    match text.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => Err(Refusal::bad(format_args!("{what} may have at most {MAX_NAME_BYTES} bytes"))),
    }
}

impl Call {
    /// In this order, so name first the one that implies the rest. It comes before any look at what exists.
    pub fn require(&self, operations: &[Operation], kind: ResourceType, name: &str) -> Result<()> {
        let Some(lacking) = operations.iter().find(|it| !self.visitor.may(**it, kind, name)) else {
            return check_length("a name", name);
        };
        let (principal, kind) = (self.visitor.principal(), kind.to_string().to_lowercase());
        let message = format!("{principal} needs an ACL that allows {lacking} on the {kind} {name}");
        Err(Refusal::new(StatusCode::FORBIDDEN, message))
    }

    pub fn require_on_topic(&self, operations: &[Operation]) -> Result<()> {
        self.require(operations, ResourceType::Topic, &self.topic)
    }

    /// One slip in a form must not cost the cluster its schemas, queries or connectors.
    pub fn spare_internal_topic(&self) -> Result<()> {
        match is_internal(&self.topic) {
            true => Err(Refusal::bad(format_args!(
                "the topic {} is internal to the cluster, and the console leaves it alone",
                self.topic
            ))),
            false => Ok(()),
        }
    }

    /// A denial is not audited.
    pub fn sees(&self, kind: ResourceType, name: &str) -> bool {
        self.visitor.may_quietly(Operation::Describe, kind, name)
    }

    pub fn has_on_cluster(&self, operation: Operation) -> bool {
        self.visitor.may_quietly(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    /// Checks what Fetch and ListOffsets need, and takes places among the node's readers.
    pub fn begin_reading(&self, places: u32) -> Result<OwnedSemaphorePermit> {
        self.require_on_topic(&[Operation::Read, Operation::Describe])?;
        self.node.readers.clone().try_acquire_many_owned(places).map_err(|_| {
            let message =
                format!("this node's {MAX_READERS} places for reading records are taken; try again soon");
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, message)
        })
    }

    /// Puts a change in the audit log under the visitor's name.
    pub fn audited<T>(
        &self,
        request: &str,
        resource: String,
        detail: String,
        outcome: kasen_client::Result<T>,
    ) -> Result<T> {
        let code = outcome.as_ref().err().map(|it| it.code().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR));
        self.visitor.note_change(request, resource, detail, code.unwrap_or(ErrorCode::NONE));
        Ok(outcome?)
    }

    /// Those with these numbers, or else all.
    pub async fn partitions(&self, topic: &str, numbers: Option<&[i32]>) -> Result<Vec<TopicPartition>> {
        let mut all = partitions_of(&self.node.admin, topic).await?;
        if let Some(numbers) = numbers {
            if let Some(number) = numbers.iter().find(|it| !(0..all.len() as i32).contains(it)) {
                let last = all.len() - 1;
                return Err(Refusal::missing(format_args!(
                    "{topic} has no partition {number}; it has 0 to {last}"
                )));
            }
            all.retain(|it| numbers.contains(&it.partition));
        }
        Ok(all)
    }

    /// Empty ones are left out, since a form sends its unused fields.
    pub fn parameters<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.query
            .iter()
            .filter(move |(name, value)| name == key && !value.is_empty())
            .map(|(_, value)| &**value)
    }

    pub fn parameter(&self, key: &'static str) -> Option<&str> {
        self.parameters(key).next()
    }

    /// It may be empty.
    pub fn named(&self, key: &str) -> Result<&str> {
        let found = self.query.iter().find(|(name, _)| name == key);
        found
            .map(|(_, value)| &**value)
            .ok_or_else(|| Refusal::bad(format_args!("add ?{key}= to the address")))
    }

    pub fn number(&self, key: &'static str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let Some(text) = self.parameter(key) else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        let number = text.parse().ok().filter(|it| range.contains(it));
        number
            .map(Some)
            .ok_or_else(|| Refusal::bad(format_args!("{key} must be a whole number from {least} to {most}")))
    }

    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Refusal::bad(format_args!("the body is not what this route takes: {error}")))
    }
}
