//! Listing, creating and deleting ACLs.

use std::fmt::Display;

use axum::response::Response;
use itertools::Itertools;
use kasen_client::{Acl, AclFilter, ErrorCode, Operation, PatternType, Permission, ResourceType};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, answer};
use crate::{Refusal, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    principal: String,
    host: Option<String>,
    permission: String,
    operation: String,
    resource_type: String,
    resource_name: String,
    pattern: Option<String>,
}

/// In any case, so that Kafka's `DESCRIBE_CONFIGS` will do too.
fn one_of<T: Copy + Display>(field: &str, text: &str, all: &[T]) -> Result<T> {
    let found = all.iter().find(|it| it.to_string().eq_ignore_ascii_case(&text.replace('_', "")));
    found
        .copied()
        .ok_or_else(|| Refusal::bad(format_args!("{field} must be one of {}", all.iter().join(", "))))
}

fn read(call: &Call) -> Result<Acl> {
    let entry: Entry = call.body()?;
    let operation = one_of("operation", &entry.operation, Operation::ALL)?;
    let kind = one_of("resource_type", &entry.resource_type, ResourceType::ALL)?;
    let mut acl = Acl::allow(&entry.principal, operation, kind, &entry.resource_name)
        .host(entry.host.as_deref().unwrap_or("*"));
    acl.permission = one_of("permission", &entry.permission, Permission::ALL)?;
    acl.pattern_type = one_of("pattern", entry.pattern.as_deref().unwrap_or("Literal"), PatternType::ALL)?;
    Ok(acl)
}

fn show(acl: &Acl) -> Value {
    json!({
        "principal": acl.principal, "host": acl.host, "permission": acl.permission, "operation": acl.operation,
        "resource_type": acl.resource_type, "resource_name": acl.resource_name, "pattern": acl.pattern_type,
    })
}

fn audited<T>(call: &Call, request: &str, acl: &Acl, outcome: kasen_client::Result<T>) -> Result<T> {
    let Acl { resource_type, resource_name, pattern_type, principal, host, operation, permission, .. } = acl;
    let detail = format!("{permission} {operation} for {principal} from {host}, {pattern_type}");
    call.audited(request, format!("{resource_type}:{resource_name}"), detail, outcome)
}

pub async fn list(call: Call) -> Result<Response> {
    let acls = match call.node.admin.describe_acls(&AclFilter::default()).await {
        Err(error) if error.code() == Some(ErrorCode::SECURITY_DISABLED) => None,
        outcome => Some(outcome?),
    };
    answer(
        json!({ "is_enforced": acls.is_some(), "acls": Value::from_iter(acls.iter().flatten().map(show)) }),
    )
}

pub async fn create(call: Call) -> Result<Response> {
    let acl = read(&call)?;
    audited(&call, "CreateAcls", &acl, call.node.admin.create_acls(std::slice::from_ref(&acl)).await)?;
    answer(show(&acl))
}

pub async fn delete(call: Call) -> Result<Response> {
    let acl = read(&call)?;
    let outcome = call.node.admin.delete_acls(&[acl.clone().into()]).await;
    if outcome.as_ref().is_ok_and(Vec::is_empty) {
        return Err(Refusal::missing(format_args!("there is no such ACL: {acl}")));
    }
    audited(&call, "DeleteAcls", &acl, outcome)?;
    answer(show(&acl))
}
