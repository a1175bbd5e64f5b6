//! What has to change here for the cluster to follow a mirror's source, and what cannot follow.

use std::collections::BTreeSet;

use kasen_acl::Acl;
use kasen_coordinator::Pattern;
use kasen_env::Env;
use kasen_metadata::controller::{self, Amendment, INTERNAL_REPLICAS, SourceTopic};
use kasen_metadata::{Configs, Image, Mirror, Stage, is_local_setting};
use kasen_wire::access::{PatternType, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::service_topics::{SCHEMAS_TOPIC, is_internal};
use kasen_wire::{ApiError, Timestamp, TopicId, Uuid};

use crate::source::{Setting, SurveyedTopic};
use crate::{Source, Survey};

/// They decide what the topic holds, so they are carried even where the source's topic only inherits them.
const DEFINING_SETTINGS: [&str; 9] = [
    "cleanup.policy",
    "compression.type",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
];
const MIN_IN_SYNC: &str = "min.insync.replicas";

/// What a plan must know of this cluster beyond its metadata.
pub struct Surroundings<'a> {
    pub env: &'a Env,
    pub default_replication_factor: i16,
    pub has_authorizer: bool,
    pub check_settings: &'a (dyn Fn(&Configs) -> Result<(), ApiError> + Sync),
    pub schemas_settings: Configs,
}

#[derive(Default)]
pub struct Plan {
    /// ACLs first, so that no topic is here without the ones that deny it.
    pub amendments: Vec<Amendment>,
    /// The topics that are in step with the source's once those are made.
    pub topics: BTreeSet<String>,
    /// What is not carried, and why.
    pub notes: Vec<String>,
    /// The notes, if there are such, on what should be carried but could not be read.
    pub unread_topic: Option<String>,
    pub unread_acls: Option<String>,
}

impl Plan {
    /// `image` gives the newest metadata, which is looked at after the source has answered.
    pub async fn make(
        source: &Source,
        mirror: &Mirror,
        image: impl Fn() -> Image,
        here: &Surroundings<'_>,
    ) -> Result<Plan, ApiError> {
        let (pattern, before) = (Pattern::new(&mirror.topics)?, image());
        let is_chosen = |name: &str| {
            let is_copied =
                before.topic(name).is_some_and(|it| before.mirror_of(it.id) == Some(&mirror.name));
            is_copied
                || if name == SCHEMAS_TOPIC {
                    mirror.carries_schemas
                } else {
                    !is_internal(name) && pattern.matches(name)
                }
        };
        let survey = source.survey(is_chosen, mirror.carries_acls).await?;
        Plan::of(&survey, mirror, &image(), here)
    }

    fn of(survey: &Survey, mirror: &Mirror, image: &Image, here: &Surroundings) -> Result<Plan, ApiError> {
        let mut plan = Plan::default();
        plan.notes.extend(
            survey.unread.iter().map(|(name, error)| format!("Topic {name} is passed over: {error}")),
        );
        plan.unread_topic = plan.notes.first().cloned();
        if let Some(Err(error)) = survey.acls.as_ref().filter(|_| here.has_authorizer) {
            plan.unread_acls = Some(format!(
                "No topic is added while the ACLs cannot be read, unless with --no-acls: {error}"
            ));
            plan.notes.extend(plan.unread_acls.clone());
        }
        let waits_for_acls = plan.unread_acls.is_some();
        let may_follow = |topic: &&SurveyedTopic| !waits_for_acls || image.topic(&topic.name).is_some();
        // Or a topic that was deleted here would come back from its own copy.
        let is_our_copy = |topic: &&SurveyedTopic| {
            topic.lineage.as_ref().is_some_and(|it| it.cluster == image.cluster_id() && !it.is_promoted)
        };
        let mut changed = Vec::new();
        for topic in survey.topics.iter().filter(|topic| !is_our_copy(topic)).filter(may_follow) {
            let amendment = Amendment::Topic(plan.adapt(topic, image, here));
            let one = std::slice::from_ref(&amendment);
            let (records, mut outcomes) =
                controller::amend_mirror(image, &mirror.name, &mirror.source_cluster, one)?;
            match outcomes.remove(0) {
                Ok(()) => {
                    let origin = image.topic(&topic.name).and_then(|topic| image.origin(topic.id));
                    if !records.is_empty() || origin.is_some_and(|origin| origin.stage == Stage::Mirrored) {
                        plan.topics.insert(topic.name.clone());
                    }
                    changed.extend((!records.is_empty()).then_some(amendment));
                }
                Err(error) => plan.note_refusal(&amendment, &error),
            }
        }
        match &survey.acls {
            Some(Ok(acls)) if acls.is_empty() || here.has_authorizer => {
                plan.follow_acls(acls, &survey.carried_acls, mirror, image)
            }
            Some(Ok(_)) => plan.notes.push("ACLs are not carried, as this cluster has no authorizer".into()),
            Some(Err(error)) if !here.has_authorizer => {
                plan.notes.push(format!("ACLs are not carried: {error}"))
            }
            Some(Err(_)) | None => {}
        }
        plan.amendments.extend(changed);
        Ok(plan)
    }

    pub fn note_refusal(&mut self, amendment: &Amendment, error: &ApiError) {
        let cause = error.message.trim_end_matches('.');
        self.notes.push(match amendment {
            Amendment::Topic(topic) if topic.name == SCHEMAS_TOPIC => format!(
                "Schemas are not carried, since their topic {SCHEMAS_TOPIC} is refused: {cause}. \
                 `kasen schema copy` merges two registries"
            ),
            Amendment::Topic(topic) => format!("Topic {} is refused: {cause}", topic.name),
            Amendment::AclAdded(acl) | Amendment::AclRemoved(acl) => {
                format!("An ACL of {:?} on {:?} is refused: {cause}", acl.principal, acl.name)
            }
        });
    }

    fn adapt(&mut self, topic: &SurveyedTopic, image: &Image, here: &Surroundings) -> SourceTopic {
        let is_schemas = topic.name == SCHEMAS_TOPIC;
        let wanted = match is_schemas {
            true => INTERNAL_REPLICAS as usize,
            false => topic.replication_factor.max(here.default_replication_factor.max(1) as usize),
        };
        let replicas = wanted.min(image.brokers().len()).max(1);
        let configs =
            if is_schemas { here.schemas_settings.clone() } else { self.settings(topic, replicas, here) };
        let predecessor =
            topic.lineage.as_ref().filter(|it| it.cluster == image.cluster_id() && it.is_promoted);
        SourceTopic {
            name: topic.name.clone(),
            id: topic.id,
            generation: topic.lineage.as_ref().map_or(0, |lineage| lineage.generation),
            partitions: topic.partitions,
            configs,
            replication_factor: replicas as i16,
            fresh_id: fresh_id(here.env),
            seen_at: Timestamp(here.env.clock.now_ms()),
            promoted_from: predecessor.map(|lineage| (lineage.topic, lineage.seams.clone())),
        }
    }

    fn settings(&mut self, topic: &SurveyedTopic, replicas: usize, here: &Surroundings) -> Configs {
        let mut configs = Configs::new();
        let is_wanted =
            |(key, setting): &(&String, &Setting)| setting.is_own || DEFINING_SETTINGS.contains(&&***key);
        for (key, Setting { value, .. }) in topic.settings.iter().filter(is_wanted) {
            match value.parse::<usize>() {
                Ok(minimum) if key == MIN_IN_SYNC => {
                    configs.insert(key.clone(), minimum.min(replicas).to_string())
                }
                _ if is_local_setting(key) => {
                    self.note_setting(topic, key, "it is about the source's own brokers");
                    None
                }
                _ => configs.insert(key.clone(), value.clone()),
            };
        }
        if (here.check_settings)(&configs).is_err() {
            for (key, value) in std::mem::take(&mut configs) {
                configs.insert(key.clone(), value);
                if let Err(error) = (here.check_settings)(&configs) {
                    self.note_setting(topic, &key, &error.message);
                    configs.remove(&key);
                }
            }
        }
        configs
    }

    fn note_setting(&mut self, topic: &SurveyedTopic, key: &str, cause: &str) {
        self.notes.push(format!("The setting {key} of topic {} is not carried: {cause}", topic.name));
    }

    /// Only the source's changes count, so that what is changed here stays.
    fn follow_acls(
        &mut self,
        listed: &[AclCreation],
        carried: &[(String, Acl)],
        mirror: &Mirror,
        image: &Image,
    ) {
        let mut at_source = BTreeSet::new();
        for creation in listed {
            let (principal, name) = (&creation.principal, &creation.resource_name);
            match Acl::parse(creation) {
                Ok(acl) if acl.kind == ResourceType::Cluster => {
                    self.notes.push(format!(
                        "An ACL of {principal:?} on the cluster is not carried; grant it here by hand"
                    ));
                }
                Ok(acl)
                    if matches!(
                        acl.kind,
                        ResourceType::Topic | ResourceType::Group | ResourceType::TransactionalId
                    ) =>
                {
                    at_source.insert(acl);
                }
                Ok(acl) => self
                    .notes
                    .push(format!("An ACL of {principal:?} on the {} {name:?} is not carried", acl.kind)),
                Err(error) => {
                    self.notes.push(format!(
                        "An ACL of {principal:?} on {name:?} is not carried: {}",
                        error.message
                    ));
                }
            }
        }
        self.notes.dedup();
        // Or one that is revoked here would come back from its own copy.
        for (_, acl) in carried.iter().filter(|(cluster, _)| cluster == image.cluster_id()) {
            at_source.remove(acl);
        }
        let seen = BTreeSet::from_iter(image.mirrored_acls(&mirror.name));
        let removed =
            seen.iter().filter(|acl| !at_source.contains(acl)).map(|&acl| Amendment::AclRemoved(acl.clone()));
        let added = at_source.iter().filter(|acl| !seen.contains(acl) && self.is_concerned(acl));
        self.amendments = added.cloned().map(Amendment::AclAdded).chain(removed).collect();
    }

    fn is_concerned(&self, acl: &Acl) -> bool {
        match (acl.kind, acl.pattern) {
            (ResourceType::Topic, PatternType::Prefixed) => {
                self.topics.range(acl.name.clone()..).next().is_some_and(|topic| topic.starts_with(&acl.name))
            }
            (ResourceType::Topic, _) => acl.name == "*" || self.topics.contains(&acl.name),
            _ => true,
        }
    }
}

fn fresh_id(env: &Env) -> TopicId {
    Uuid::from_random(env.random.bytes())
}
