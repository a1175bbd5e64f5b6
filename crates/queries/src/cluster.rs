//! The cluster and its registry, as the planner sees them for one user.
//!
//! The work is done with the node's identity, since a query writes its state and its output in one transaction. So it
//! is here that the user's rights are checked.

use std::sync::Arc;

use kasen_client::{
    Admin, ErrorCode, NewTopic, Offset, OffsetSpec, Resource, TopicDescription, TopicPartition,
};
use kasen_formats::{Schema, SchemaType};
use kasen_http::Visitor;
use kasen_sql::catalog::{Catalog, Owner};
use kasen_sql::define::{Cluster, Context, Need, TopicShape};
use kasen_sql::format::Registry;
use kasen_sql::run::LOG_TOPIC;
use kasen_sql::settings::Settings;
use kasen_sql::{Error, Reason, Result, refuse};
use kasen_wire::access::{CLUSTER_NAME, Operation, Principal, ResourceType};
use kasen_wire::service_topics::is_internal;

use crate::{Node, unavailable};

/// Of the topics that the service makes for itself.
const MAX_REPLICAS: usize = 3;

#[derive(Clone)]
pub struct Session {
    pub node: Arc<Node>,
    /// Without one, it is the service itself.
    pub visitor: Option<Visitor>,
}

pub fn refusal(error: kasen_client::Error) -> Error {
    let may_pass = error.is_retriable() || error.code().is_none();
    if may_pass { unavailable(error) } else { Reason::Topic.because(error) }
}

pub fn registry_refusal(error: kasen_registry::Error) -> Error {
    let reason = match error.code.status() {
        403 => Reason::Denied,
        500.. => Reason::Unavailable,
        _ => Reason::Registry,
    };
    reason.because(format_args!("the registry says: {}", error.message))
}

pub async fn describe(admin: &Admin, topic: &str) -> Result<Option<TopicDescription>> {
    match admin.describe_topic(topic).await {
        Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(None),
        outcome => outcome.map(Some).map_err(refusal),
    }
}

/// Of each of a topic's partitions, in order.
pub async fn offsets(admin: &Admin, topic: &str, which: OffsetSpec) -> Result<Vec<(TopicPartition, Offset)>> {
    let Some(found) = describe(admin, topic).await? else { refuse!(Topic, "there is no topic {topic}") };
    let partitions = Vec::from_iter(found.partitions.into_iter().map(|it| it.partition));
    Ok(admin.list_offsets(&partitions, which).await.map_err(refusal)?.into_iter().collect())
}

impl Node {
    pub fn replicas(&self) -> i16 {
        self.host.brokers().len().clamp(1, MAX_REPLICAS) as i16
    }

    pub fn own_session(self: &Arc<Self>) -> Session {
        Session { node: self.clone(), visitor: None }
    }

    pub fn session_of(self: &Arc<Self>, Owner { principal, host }: &Owner) -> Result<Session> {
        match (Principal::parse(principal), host.parse()) {
            (Some(principal), Ok(address)) => {
                Ok(Session { node: self.clone(), visitor: Some(self.host.rights_of(principal, address)) })
            }
            _ => refuse!(Denied, "its creator is unknown"),
        }
    }
}

impl Session {
    pub fn owner(&self) -> Owner {
        let of =
            |it: &Visitor| Owner { principal: it.principal().to_string(), host: it.address().to_string() };
        self.visitor.as_ref().map(of).unwrap_or_default()
    }

    pub fn with_context<T>(
        &self,
        catalog: &Catalog,
        settings: &Settings,
        text: &str,
        work: impl FnOnce(Context<'_>) -> T,
    ) -> T {
        work(Context { catalog, cluster: self, registry: self, settings, owner: &self.owner(), text })
    }

    pub fn schemas(&self) -> Arc<dyn Registry> {
        Arc::new(self.clone())
    }

    /// A denial is not audited.
    pub fn may(&self, operation: Operation, topic: &str) -> bool {
        self.visitor.as_ref().is_none_or(|it| it.may_quietly(operation, ResourceType::Topic, topic))
    }

    pub fn sees(&self, topic: &str) -> bool {
        self.may(Operation::Describe, topic)
    }

    /// A denial is not audited.
    pub fn may_control(&self, owner: &Owner) -> bool {
        let may_alter = |it: &Visitor| it.may_quietly(Operation::Alter, ResourceType::Cluster, CLUSTER_NAME);
        self.owner().principal == owner.principal || self.visitor.as_ref().is_none_or(may_alter)
    }

    /// The part of the catalogue whose topics the user may describe.
    pub fn visible(&self, catalog: &Catalog) -> Catalog {
        let mut visible = catalog.clone();
        visible.sources.retain(|_, source| self.sees(&source.topic));
        visible.queries.retain(|_, query| query.topics().into_iter().all(|topic| self.sees(topic)));
        visible
    }

    /// Takes back a suggestion that names what the user may not see.
    pub fn discreet(&self, mut error: Error) -> Error {
        if let Some(((rest, name), book)) =
            error.message.rsplit_once("; did you mean ").zip(self.node.ledger.known())
        {
            let knows = |it: &Catalog| {
                [
                    it.sources.contains_key(name.trim_end_matches('?')),
                    it.queries.contains_key(name.trim_end_matches('?')),
                ]
            };
            if error.reason == Reason::UnknownSource
                && knows(&book.catalog) != knows(&self.visible(&book.catalog))
            {
                error.message.truncate(rest.len());
            }
        }
        error
    }

    pub fn audit(&self, request: &str, resource: String, detail: &str, outcome: ErrorCode) {
        self.visitor
            .iter()
            .for_each(|it| it.note_change(request, resource.clone(), detail.to_owned(), outcome));
    }

    fn user(&self) -> Result<Visitor> {
        self.visitor.clone().ok_or_else(|| Reason::Denied.because("the service changes no schema for itself"))
    }

    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        match self.node.admin.delete_topic(topic).await {
            Err(error) if error.code() != Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {
                return Err(refusal(error));
            }
            _ => self.audit("DeleteTopics", format!("Topic:{topic}"), "", ErrorCode::NONE),
        }
        for side in ["key", "value"] {
            self.node
                .registry
                .delete_subject(self.user()?, &format!("{topic}-{side}"))
                .await
                .map_err(registry_refusal)?;
        }
        Ok(())
    }
}

impl Cluster for Session {
    fn topic(&self, name: &str) -> Result<Option<TopicShape>> {
        let name = name.to_owned();
        self.node.wait(async move |node| {
            let Some(topic) = describe(&node.admin, &name).await? else { return Ok(None) };
            let settings = node.admin.describe_config(&Resource::Topic(name)).await.map_err(refusal)?;
            Ok(Some(TopicShape {
                partitions: topic.partitions.len() as i32,
                replicas: topic.partitions.iter().map(|it| it.replicas.len() as i16).min(),
                retention_ms: settings
                    .into_iter()
                    .find(|it| it.key == "retention.ms")
                    .and_then(|it| it.value?.parse().ok()),
            }))
        })
    }

    fn create_topic(&self, name: &str, shape: TopicShape, cleanup_policy: &str) -> Result<()> {
        let replicas = shape.replicas.or((name == LOG_TOPIC).then(|| self.node.replicas())).unwrap_or(-1);
        let topic = NewTopic::new(name)
            .partitions(shape.partitions)
            .replication_factor(replicas)
            .config("cleanup.policy", cleanup_policy);
        let topic =
            shape.retention_ms.iter().fold(topic, |topic, it| topic.config("retention.ms", it.to_string()));
        self.node.wait(async move |node| match node.admin.create_topic(&topic).await {
            Err(error) if error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => Err(refusal(error)),
            _ => Ok(()),
        })?;
        self.audit(
            "CreateTopics",
            format!("Topic:{name}"),
            &format!("partitions={}", shape.partitions),
            ErrorCode::NONE,
        );
        Ok(())
    }

    fn ends(&self, topic: &str) -> Result<Vec<i64>> {
        let topic = topic.to_owned();
        self.node.wait(async move |node| {
            Ok(offsets(&node.admin, &topic, OffsetSpec::LastStable)
                .await?
                .into_iter()
                .map(|it| it.1.0)
                .collect())
        })
    }

    fn require(&self, need: Need, topic: &str) -> Result<()> {
        let operation =
            [Operation::Read, Operation::Write, Operation::Create, Operation::Delete][need as usize];
        let Some(visitor) = &self.visitor else { return Ok(()) };
        let may_create_any =
            need == Need::Create && visitor.may_quietly(operation, ResourceType::Cluster, CLUSTER_NAME);
        if need != Need::Read && is_internal(topic) {
            refuse!(Denied, "the topic {topic} is the cluster's own, and SQL may only read it");
        } else if !may_create_any && !visitor.may(operation, ResourceType::Topic, topic) {
            refuse!(
                Denied,
                "{} needs an ACL that allows {operation} on the topic {topic}",
                visitor.principal()
            );
        }
        Ok(())
    }

    fn require_control(&self, owner: &Owner, what: &str) -> Result<()> {
        match &self.visitor {
            Some(visitor)
                if !self.may_control(owner)
                    && !visitor.may(Operation::Alter, ResourceType::Cluster, CLUSTER_NAME) =>
            {
                refuse!(
                    Denied,
                    "{what} is another user's, so {} needs an ACL that allows Alter on the cluster",
                    visitor.principal()
                )
            }
            _ => Ok(()),
        }
    }
}

impl Registry for Session {
    fn by_id(&self, id: i32) -> Result<Option<Arc<Schema>>> {
        let user = self.visitor.clone();
        self.node.wait(async move |node| node.registry.schema(user, id).await.map_err(registry_refusal))
    }

    fn latest(&self, subject: &str) -> Result<Option<i32>> {
        let subject = subject.to_owned();
        self.node
            .wait(async move |node| Ok(node.registry.ids(&subject).await.map_err(registry_refusal)?.pop()))
    }

    fn adopt(&self, subject: &str, id: i32) -> Result<()> {
        let (user, subject) = (self.user()?, subject.to_owned());
        self.node
            .wait(async move |node| node.registry.adopt(user, &subject, id).await.map_err(registry_refusal))
    }

    fn register(&self, subject: &str, kind: SchemaType, text: &str) -> Result<i32> {
        let (user, subject, text) = (self.user()?, subject.to_owned(), text.to_owned());
        self.node.wait(async move |node| {
            node.registry.register(user, &subject, kind, &text).await.map_err(registry_refusal)
        })
    }
}
