//! A group's members, moving its offsets, and deleting it.

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use kasen_client::{Offset, Operation, ResourceType, Timestamp};
use kasen_inspect::reset::{self, Destination};
use kasen_wire::service_topics::{QUERY_PREFIX, SINK_GROUP_PREFIX};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, answer};
use crate::{Refusal, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reset {
    topic: String,
    partitions: Option<Vec<i32>>,
    to: Goal,
    value: Option<i64>,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Goal {
    Earliest,
    Latest,
    Offset,
    Time,
}

fn group<'a>(call: &'a Call, operations: &[Operation]) -> Result<&'a str> {
    let id = call.named("id")?;
    call.require(operations, ResourceType::Group, id).map(|()| id)
}

/// The group of a sink or a paused query has no members to protect it, and its offsets must agree with what was written.
async fn spare_pipeline(call: &Call, id: &str) -> Result<()> {
    let refusal =
        |owner, remedy| Refusal::new(StatusCode::CONFLICT, format!("the group belongs to {owner}; {remedy}"));
    if id.starts_with(QUERY_PREFIX) {
        return Err(refusal("a query", "it goes when the query is terminated"));
    } else if id.starts_with(SINK_GROUP_PREFIX) {
        for (_, stages) in
            call.node.surroundings.stages(call.visitor.clone()).into_iter().filter(|it| it.0 == "connectors")
        {
            if stages.await.map_err(Refusal::unavailable)?.iter().any(|it| it.group.as_deref() == Some(id)) {
                return Err(refusal(
                    "a sink",
                    "stop the connector, and change its offsets with `kasen connector`",
                ));
            }
        }
    }
    Ok(())
}

pub async fn members(call: Call) -> Result<Response> {
    let group = call.node.admin.describe_group(group(&call, &[Operation::Describe])?).await?;
    // Kafka asks this only for groups of the consumer protocol.
    if group.group_type == "consumer" {
        let assigned = group
            .members
            .iter()
            .flat_map(|it| it.assignment.iter().chain(it.target_assignment.iter().flatten()));
        if !assigned
            .map(|it| &it.topic)
            .unique()
            .all(|it| call.visitor.may(Operation::Describe, ResourceType::Topic, it))
        {
            let principal = call.visitor.principal();
            let message =
                format!("{principal} needs an ACL that allows Describe on every topic that the group reads");
            return Err(Refusal::new(StatusCode::FORBIDDEN, message));
        }
    }
    let members = group.members.iter().map(|it| {
        json!({
            "id": it.member_id, "instance": it.instance_id, "client": it.client_id, "host": it.host,
            "partitions": it.assignment,
        })
    });
    answer(json!({ "members": Value::from_iter(members) }))
}

pub async fn reset(call: Call) -> Result<Response> {
    let needs = [Operation::Read, Operation::Describe];
    let (id, admin) = (group(&call, &needs)?, &call.node.admin);
    let Reset { topic, partitions, to, value, dry_run } = call.body()?;
    call.require(&needs, ResourceType::Topic, &topic)?;
    spare_pipeline(&call, id).await?;
    let destination = match (to, value) {
        (Goal::Earliest, _) => Destination::Earliest,
        (Goal::Latest, _) => Destination::Latest,
        (Goal::Offset, Some(offset @ 0..)) => Destination::Offset(Offset(offset)),
        (Goal::Time, Some(time @ 0..)) => Destination::Time(Timestamp(time)),
        _ => {
            return Err(Refusal::bad(
                "give the offset, or the time in milliseconds since 1970, as a value of 0 or more",
            ));
        }
    };
    let partitions = call.partitions(&topic, partitions.as_deref()).await?;
    let moves = reset::plan(admin, &admin.group_offsets(id).await?, &partitions, destination).await?;
    if !dry_run && !moves.is_empty() {
        let detail = moves.iter().map(|it| format!("{}={}", it.partition, it.to)).join(", ");
        call.audited("OffsetCommit", format!("Group:{id}"), detail, reset::commit(admin, id, &moves).await)?;
    }
    answer(json!({ "offsets": moves }))
}

pub async fn delete(call: Call) -> Result<Response> {
    let id = group(&call, &[Operation::Delete])?;
    spare_pipeline(&call, id).await?;
    call.audited(
        "DeleteGroups",
        format!("Group:{id}"),
        String::new(),
        call.node.admin.delete_group(id).await,
    )?;
    answer(json!({ "id": id }))
}
