//! The source's topics with their settings, and its ACLs.

use std::collections::BTreeMap;

use kasen_acl::Acl;
use kasen_client::{Admin, QuotaEntity};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::{DescribeAclsRequest, DescribeConfigsRequest};
use kasen_wire::{ErrorCode, TopicId};

use super::{Result, Source, SourceError, check};
use crate::lineage::{LINEAGE_KEY, Lineage};

const TOPICS_AT_ONCE: usize = 500;
const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
const SET_ON_TOPIC: i8 = 1;
/// In every field of an ACL filter.
const ANY: i8 = 1;

pub struct Survey {
    pub(crate) topics: Vec<SurveyedTopic>,
    /// The chosen topics that could not be described, and why.
    pub(crate) unread: Vec<(String, SourceError)>,
    /// `None` if they were not asked for.
    pub(crate) acls: Option<Result<Vec<AclCreation>>>,
    /// Those that its own mirrors brought, each with its cluster.
    pub(crate) carried_acls: Vec<(String, Acl)>,
}

pub struct SurveyedTopic {
    pub name: String,
    pub id: TopicId,
    pub partitions: i32,
    pub replication_factor: usize,
    pub settings: BTreeMap<String, Setting>,
    pub lineage: Option<Lineage>,
}

pub struct Setting {
    pub value: String,
    /// Otherwise the topic inherits it.
    pub is_own: bool,
}

impl Source {
    pub async fn survey(&self, is_chosen: impl Fn(&str) -> bool, with_acls: bool) -> Result<Survey> {
        let mut survey =
            Survey { topics: Vec::new(), unread: Vec::new(), acls: None, carried_acls: Vec::new() };
        let mut chosen = self.metadata(None).await?.topics;
        chosen.retain(|topic| topic.name.as_deref().is_some_and(&is_chosen) && !topic.partitions.is_empty());
        chosen.sort_by(|a, b| a.name.cmp(&b.name));
        for topics in chosen.chunks(TOPICS_AT_ONCE) {
            let names = Vec::from_iter(topics.iter().flat_map(|topic| topic.name.clone()));
            let mut settings = self.settings(&names, None).await?;
            let mut lineages = self.settings(&names, Some(LINEAGE_KEY)).await?;
            for (topic, name) in topics.iter().zip(names) {
                let silence = || Err(SourceError::Unusable("it did not describe the topic".into()));
                let [settings, lineage] =
                    [&mut settings, &mut lineages].map(|all| all.remove(&name).unwrap_or_else(silence));
                match settings.and_then(|settings| Ok((settings, lineage?))) {
                    Ok((settings, lineage)) => survey.topics.push(SurveyedTopic {
                        name,
                        id: topic.topic_id,
                        partitions: topic.partitions.len() as i32,
                        replication_factor: topic
                            .partitions
                            .iter()
                            .map(|it| it.replica_nodes.len())
                            .min()
                            .unwrap_or(1),
                        settings,
                        lineage: Lineage::read(|key| lineage.get(key).map(|setting| &*setting.value)),
                    }),
                    Err(error) => survey.unread.push((name, error)),
                }
            }
        }
        if with_acls {
            survey.acls = Some(self.acls().await);
            match self.carried_acls().await {
                Ok(carried) => survey.carried_acls = carried,
                Err(error) => survey.acls = Some(Err(error)),
            }
        }
        Ok(survey)
    }

    /// What the source has of the things that no mirror can carry.
    pub async fn belongings(&self) -> Vec<String> {
        let admin = Admin::new(&self.client);
        let mut notes = Vec::new();
        match admin.list_scram_credentials().await {
            Ok(credentials) => notes.extend(credentials.iter().map(|it| {
                let (user, mechanism) = (&it.user, it.mechanism.name());
                format!(
                    "The {mechanism} password of user {user:?} cannot be read; set it here with `kasen user`"
                )
            })),
            Err(error) => {
                notes.push(format!("SCRAM passwords are not carried, and cannot be listed: {error}"))
            }
        }
        match admin.describe_quotas(&QuotaEntity::new()).await {
            Ok(quotas) if quotas.is_empty() => {}
            Ok(quotas) => notes.push(format!("Quotas are not carried, and the source has {}", quotas.len())),
            Err(error) => notes.push(format!("Quotas are not carried, and cannot be listed: {error}")),
        }
        notes
    }

    async fn settings(
        &self,
        topics: &[String],
        only: Option<&str>,
    ) -> Result<BTreeMap<String, Result<BTreeMap<String, Setting>>>> {
        let resources = topics.iter().map(|name| DescribeConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: name.clone(),
            configuration_keys: only.map(|key| vec![key.to_owned()]),
        });
        let request = DescribeConfigsRequest { resources: resources.collect(), ..Default::default() };
        let results = self.client.send_any(&request, ..).await?.results.into_iter().map(|result| {
            let settings = result.configs.into_iter().filter_map(|it| {
                Some((it.name, Setting { value: it.value?, is_own: it.config_source == SET_ON_TOPIC }))
            });
            (result.resource_name, check("its settings", result.error_code).map(|()| settings.collect()))
        });
        Ok(results.collect())
    }

    /// A source that refuses to tell counts as having none.
    async fn carried_acls(&self) -> Result<Vec<(String, Acl)>> {
        let configuration_keys = Some(vec![LINEAGE_KEY.to_owned()]);
        let resources = vec![DescribeConfigsResource {
            resource_type: BROKER_RESOURCE,
            resource_name: String::new(),
            configuration_keys,
        }];
        let response =
            self.client.send_any(&DescribeConfigsRequest { resources, ..Default::default() }, ..).await?;
        let entries = response.results.into_iter().flat_map(|result| result.configs);
        Ok(entries.filter_map(|entry| serde_json::from_str(&entry.value?).ok()).collect())
    }

    async fn acls(&self) -> Result<Vec<AclCreation>> {
        let request = DescribeAclsRequest {
            resource_type_filter: ANY,
            resource_name_filter: None,
            pattern_type_filter: ANY,
            principal_filter: None,
            host_filter: None,
            operation: ANY,
            permission_type: ANY,
        };
        let response = self.client.send_any(&request, ..).await?;
        if response.error_code != ErrorCode::SECURITY_DISABLED {
            check("its ACLs", response.error_code)?;
        }
        let acls = response.resources.iter().flat_map(|resource| {
            resource.acls.iter().map(|acl| AclCreation {
                resource_type: resource.resource_type,
                resource_name: resource.resource_name.clone(),
                resource_pattern_type: resource.pattern_type,
                principal: acl.principal.clone(),
                host: acl.host.clone(),
                operation: acl.operation,
                permission_type: acl.permission_type,
            })
        });
        Ok(acls.collect())
    }
}
