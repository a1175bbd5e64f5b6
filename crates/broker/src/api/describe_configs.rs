//! DescribeConfigs (key 32), versions 1-4.
//!
//! Topics, groups and this broker list every key, with the source of its value. The cluster lists only the
//! defaults that were set live.

use std::collections::BTreeSet;

use kasen_mirror::{LINEAGE_KEY, acl_lineage_entries, lineage_entries};
use kasen_settings::{Entry, Source};
use kasen_wire::access::Operation;
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use kasen_wire::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kasen_wire::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId};

use crate::admin::configs::{Target, permit, resource_type};
use crate::admin::topics::absence;
use crate::admin::{code_and_message, invalid_request};
use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::DescribeConfigs, 1..=4);

/// A few bytes of request ask for hundreds of entries, so asking for the same resources over and over
/// could build an answer of any size. Beyond one full answer for each, a request gets this many.
const MAX_REPEATED_RESOURCES: usize = 100;
/// Any name is a group's, so these are counted apart.
const MAX_GROUPS: usize = 10_000;

pub async fn handle(caller: &Caller, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let view = caller.broker.view();
    let unknown = request.resources.iter().find(|resource| !resource_type::is_known(resource.resource_type));
    let most_answers = view.image.topics().len() + 2 + MAX_REPEATED_RESOURCES;
    let (mut answers, mut groups) = (0, 0);
    let results = request.resources.iter().map(|resource| {
        let is_group = resource.resource_type == resource_type::GROUP;
        let outcome = match unknown {
            // As in Kafka, one unknown type spoils the whole request.
            Some(other) => Err(invalid_request(format!("Resource type {} is unknown.", other.resource_type))),
            None if is_group && groups == MAX_GROUPS => Err(ApiError::new(
                ErrorCode::POLICY_VIOLATION,
                format!("One request may describe {MAX_GROUPS} groups; ask for the rest in another."),
            )),
            None if !is_group && answers == most_answers => Err(ApiError::new(
                ErrorCode::POLICY_VIOLATION,
                "The request repeats too many resources; name each once.",
            )),
            None => entries(caller, &view, resource),
        };
        *(if is_group { &mut groups } else { &mut answers }) += usize::from(outcome.is_ok());
        let (error_code, error_message) = code_and_message(&outcome);
        let keys: BTreeSet<&String> = resource.configuration_keys.iter().flatten().collect();
        let wanted =
            outcome.into_iter().flatten().filter(|entry| keys.is_empty() || keys.contains(&entry.name));
        let mut configs = Vec::from_iter(wanted.map(|entry| describe(entry, &request)));
        if !error_code.is_error() && keys.iter().any(|key| *key == LINEAGE_KEY) {
            configs.extend(lineage(caller, &view, resource));
        }
        DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            configs,
        }
    });
    DescribeConfigsResponse { results: results.collect(), throttle_time_ms: 0 }
}

fn entries(caller: &Caller, view: &View, resource: &DescribeConfigsResource) -> Result<Vec<Entry>, ApiError> {
    permit(caller, Operation::DescribeConfigs, resource.resource_type, &resource.resource_name)?;
    let settings = &view.settings;
    Ok(match Target::parse_here(resource.resource_type, &resource.resource_name, NodeId(settings.node_id))? {
        Target::Topic(name) => {
            settings.describe_topic(&view.image.topic(name).ok_or_else(|| absence(name))?.configs)
        }
        Target::Broker(_) => settings.describe_broker(),
        Target::Group(name) => settings.describe_group(view.image.group_configs(name)),
        Target::Cluster => settings.describe_cluster_defaults(),
    })
}

fn lineage(
    caller: &Caller,
    view: &View,
    resource: &DescribeConfigsResource,
) -> Vec<DescribeConfigsResourceResult> {
    let entries = match (resource.resource_type, view.image.topic(&resource.resource_name)) {
        (resource_type::TOPIC, Some(topic)) => lineage_entries(&view.image, topic),
        (resource_type::BROKER, _) if caller.may_on_cluster(Operation::Describe) => {
            acl_lineage_entries(&view.image)
        }
        _ => Vec::new(),
    };
    let described = entries.into_iter().map(|(name, value)| DescribeConfigsResourceResult {
        name,
        value: Some(value),
        read_only: true,
        config_source: Source::Topic.code(),
        ..Default::default()
    });
    described.collect()
}

fn describe(entry: Entry, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let synonyms = entry.synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| {
        DescribeConfigsSynonym { name: synonym.name, value: synonym.value, source: synonym.source.code() }
    });
    DescribeConfigsResourceResult {
        name: entry.name,
        value: entry.value,
        read_only: entry.read_only,
        config_source: entry.source.code(),
        is_sensitive: entry.sensitive,
        synonyms: synonyms.collect(),
        config_type: entry.kind.code(),
        documentation: entry.documentation.filter(|_| request.include_documentation).map(str::to_owned),
    }
}
