//! What each admin request changed, in words that hold no secret.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Display;

use kasen_settings::is_secret;
use kasen_wire::access::{CLUSTER_NAME, Operation, PatternType, Permission, ResourceType, ScramMechanism};
use kasen_wire::messages::*;
use kasen_wire::{ApiKey, ErrorCode};

use super::clip;

pub struct Change {
    pub resource: String,
    pub detail: String,
    pub outcome: ErrorCode,
}

macro_rules! changes {
    ($($request:ident $(unless $dry:ident)? => |$asked:pat_param, $answer:ident| $list:expr;)*) => {
        pub fn is_change(key: ApiKey) -> bool {
            [$(<$request as Request>::KEY),*].contains(&key)
        }

        /// One at a time and with names cut short, since a request can repeat a long name for each of very
        /// many partitions.
        pub fn visit(request: &dyn Any, response: &dyn Any, record: &mut dyn FnMut(Change)) {
            $(if let (Some(request), Some($answer)) =
                (request.downcast_ref::<$request>(), response.downcast_ref::<<$request as Request>::Response>())
            {
                $(if request.$dry {
                    return;
                })?
                let $asked = request;
                $list.into_iter().for_each(&mut *record);
            })*
        }
    };
}

macro_rules! acl {
    ($acl:ident, $pattern:ident, $outcome:expr) => {{
        let pattern = named(PatternType::from_code, $acl.$pattern);
        let permission = named(Permission::from_code, $acl.permission_type);
        let operation = named(Operation::from_code, $acl.operation);
        let detail = format!("{permission} {operation} for {} from {}, {pattern}", $acl.principal, $acl.host);
        change(named(ResourceType::from_code, $acl.resource_type), &$acl.resource_name, detail, $outcome)
    }};
}

macro_rules! configs {
    ($asked:ident, $answer:ident, |$config:ident| $verb:expr) => {{
        let outcome = outcomes(
            $answer.responses.iter().map(|it| ((it.resource_type, &it.resource_name), it.error_code)),
        );
        $asked.resources.iter().map(move |it| {
            let each = it
                .configs
                .iter()
                .map(|$config| format!("{} {}", $verb, setting(&$config.name, &$config.value)));
            let kind = match it.resource_type {
                2 => "Topic",
                32 => "Group",
                _ => "Broker",
            };
            change(kind, &it.resource_name, join(each), outcome((it.resource_type, &it.resource_name)))
        })
    }};
}

changes! {
    CreateTopicsRequest unless validate_only => |asked, answer| {
        let outcome = outcomes(answer.topics.iter().map(|it| (&it.name, it.error_code)));
        asked.topics.iter().map(move |it| {
            let sizes = [format!("partitions={}", it.num_partitions), format!("replicas={}", it.replication_factor)];
            let configs = it.configs.iter().map(|config| setting(&config.name, &config.value));
            change("Topic", &it.name, join(sizes.into_iter().chain(configs)), outcome(&it.name))
        })
    };
    DeleteTopicsRequest => |_, answer| answer.responses.iter().map(|it| {
        change("Topic", it.name.as_deref().unwrap_or_default(), format!("id={}", it.topic_id), it.error_code)
    });
    CreatePartitionsRequest unless validate_only => |asked, answer| {
        let outcome = outcomes(answer.results.iter().map(|it| (&it.name, it.error_code)));
        asked.topics.iter().map(move |it| change("Topic", &it.name, format!("partitions={}", it.count), outcome(&it.name)))
    };
    AlterConfigsRequest unless validate_only => |asked, answer| configs!(asked, answer, |config| "set");
    IncrementalAlterConfigsRequest unless validate_only => |asked, answer| configs!(asked, answer, |config| {
        ["set", "delete", "append", "subtract"].get(config.config_operation as usize).unwrap_or(&"?")
    });
    AlterPartitionReassignmentsRequest => |asked, answer| {
        let outcome = outcomes(answer.responses.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |it| ((clip(&topic.name), it.partition_index), it.error_code))
        }));
        let asked = asked.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (clip(&topic.name), it)));
        asked.map(move |(topic, it)| {
            let target = it.replicas.as_ref().map_or("cancel".into(), |ids| format!("replicas={ids:?}"));
            partition(topic, it.partition_index, target, first(answer.error_code, outcome((topic, it.partition_index))))
        })
    };
    AlterReplicaLogDirsRequest => |asked, answer| {
        let outcome = outcomes(answer.results.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |it| ((clip(&topic.topic_name), it.partition_index), it.error_code))
        }));
        let topics = asked.dirs.iter().flat_map(|dir| dir.topics.iter().map(move |topic| (&dir.path, topic)));
        let asked = topics.flat_map(|(path, topic)| topic.partitions.iter().map(move |&index| (clip(path), clip(&topic.name), index)));
        asked.map(move |(path, topic, index)| partition(topic, index, format!("path={path}"), outcome((topic, index))))
    };
    ElectLeadersRequest => |asked, answer| answer.replica_election_results.iter().flat_map(|topic| {
        let kind = if asked.election_type == 0 { "preferred" } else { "unclean" };
        topic.partition_result.iter().map(move |it| partition(&topic.topic, it.partition_id, kind, it.error_code))
    });
    AddRaftVoterRequest => |asked, answer| [change("Node", asked.voter_id, "", answer.error_code)];
    RemoveRaftVoterRequest => |asked, answer| [change("Node", asked.voter_id, "", answer.error_code)];
    UnregisterBrokerRequest => |asked, answer| [change("Node", asked.broker_id, "", answer.error_code)];
    UnregisterControllerRequest => |asked, answer| [change("Node", asked.controller_id, "", answer.error_code)];
    UpdateFeaturesRequest unless validate_only => |asked, answer| {
        let levels = asked.feature_updates.iter().map(|it| format!("{}={}", it.feature, it.max_version_level));
        [change("Cluster", CLUSTER_NAME, join(levels), answer.error_code)]
    };
    DeleteRecordsRequest => |_, answer| answer.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            partition(&topic.name, it.partition_index, format!("start={}", it.low_watermark), it.error_code)
        })
    });
    DeleteGroupsRequest => |_, answer| answer.results.iter().map(|it| change("Group", &it.group_id, "", it.error_code));
    OffsetDeleteRequest => |asked, answer| answer.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let detail = format!("topic={}, partition={}", clip(&topic.name), it.partition_index);
            change("Group", clip(&asked.group_id), detail, it.error_code)
        })
    });
    WriteTxnMarkersRequest => |_, answer| answer.markers.iter().flat_map(|marker| {
        let written = marker.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (&topic.name, it)));
        written.map(|(topic, it)| {
            partition(topic, it.partition_index, format!("producer={}", marker.producer_id), it.error_code)
        })
    });
    CreateAclsRequest => |asked, answer| {
        asked.creations.iter().zip(&answer.results).map(|(it, result)| acl!(it, resource_pattern_type, result.error_code))
    };
    DeleteAclsRequest => |_, answer| {
        answer.filter_results.iter().flat_map(|it| &it.matching_acls).map(|it| acl!(it, pattern_type, it.error_code))
    };
    AlterUserScramCredentialsRequest => |asked, answer| {
        let outcome = outcomes(answer.results.iter().map(|it| (&it.user, it.error_code)));
        let deletions = asked.deletions.iter().map(|it| ("delete", &it.name, it.mechanism));
        let all = deletions.chain(asked.upsertions.iter().map(|it| ("set", &it.name, it.mechanism)));
        all.map(move |(verb, user, code)| {
            let mechanism = named(|code| ScramMechanism::from_code(code).map(ScramMechanism::name), code);
            change("User", user, format!("{verb} {mechanism}"), outcome(user))
        })
    };
    AlterClientQuotasRequest unless validate_only => |asked, answer| {
        let outcome = outcomes(answer.entries.iter().map(|it| {
            (entity(it.entity.iter().map(|part| (&part.entity_type, &part.entity_name))), it.error_code)
        }));
        asked.entries.iter().map(move |it| {
            let name = entity(it.entity.iter().map(|part| (&part.entity_type, &part.entity_name)));
            let each = it.ops.iter().map(|op| match op.remove {
                true => format!("delete {}", op.key),
                false => format!("set {}={}", op.key, op.value),
            });
            change("Quota", &name, join(each), outcome(name.clone()))
        })
    };
}

fn change(kind: impl Display, name: impl Display, detail: impl Into<String>, outcome: ErrorCode) -> Change {
    Change { resource: format!("{kind}:{name}"), detail: detail.into(), outcome }
}

fn partition(topic: &str, index: i32, detail: impl Display, outcome: ErrorCode) -> Change {
    change("Topic", clip(topic), format!("partition={index}, {detail}"), outcome)
}

/// Responses need not keep their request's order.
fn outcomes<K: Ord>(results: impl Iterator<Item = (K, ErrorCode)>) -> impl Fn(K) -> ErrorCode {
    let results = BTreeMap::from_iter(results);
    move |key| results.get(&key).copied().unwrap_or(ErrorCode::UNKNOWN_SERVER_ERROR)
}

fn first(of_request: ErrorCode, of_item: ErrorCode) -> ErrorCode {
    if of_request.is_error() { of_request } else { of_item }
}

fn named<T: Display>(from_code: impl Fn(i8) -> Option<T>, code: i8) -> String {
    from_code(code).map_or_else(|| code.to_string(), |known| known.to_string())
}

fn setting(name: &str, value: &Option<String>) -> String {
    match value {
        Some(_) if is_secret(name) => format!("{name}=[hidden]"),
        Some(value) => format!("{name}={value}"),
        None => name.to_owned(),
    }
}

fn entity<'a>(parts: impl Iterator<Item = (&'a String, &'a Option<String>)>) -> String {
    let parts = BTreeMap::from_iter(parts).into_iter();
    join(parts.map(|(kind, name)| format!("{kind}={}", name.as_deref().unwrap_or("<default>"))))
}

fn join(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}
