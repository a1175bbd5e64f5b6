//! The users that have SCRAM passwords.

use axum::response::Response;
use itertools::Itertools;
use kasen_client::{NewPassword, ScramMechanism};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Call, answer};
use crate::{Refusal, Result};

const REQUEST: &str = "AlterUserScramCredentials";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    name: String,
    password: String,
    mechanism: Option<String>,
}

pub async fn list(call: Call) -> Result<Response> {
    let all = call.node.admin.list_scram_credentials().await?;
    let users = all.chunk_by(|a, b| a.user == b.user).map(|own| {
        json!({ "name": own[0].user, "mechanisms": own.iter().map(|it| it.mechanism.name()).collect_vec() })
    });
    answer(json!({ "users": Value::from_iter(users) }))
}

async fn mechanisms_of(call: &Call, name: &str) -> Result<Vec<ScramMechanism>> {
    let all = call.node.admin.list_scram_credentials().await?;
    Ok(all.into_iter().filter(|it| it.user == name).map(|it| it.mechanism).collect())
}

pub async fn set_password(call: Call) -> Result<Response> {
    let User { name, password, mechanism } = call.body()?;
    if name.is_empty() || name.starts_with("User:") {
        return Err(Refusal::bad("give the user's name alone, without User:"));
    }
    let mechanisms = match mechanism.as_deref().map(ScramMechanism::from_name) {
        Some(Some(named)) => vec![named],
        Some(None) => return Err(Refusal::bad("the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512")),
        None => ScramMechanism::ALL.to_vec(),
    };
    let old = mechanisms_of(&call, &name).await?;
    for &mechanism in &mechanisms {
        let outcome =
            call.node.admin.set_scram_password(&name, &NewPassword::new(mechanism, &password)).await;
        call.audited(REQUEST, format!("User:{name}"), format!("set {}", mechanism.name()), outcome)?;
    }
    // The old password must not go on working by another mechanism.
    remove(&call, &name, old.into_iter().filter(|it| !mechanisms.contains(it)).collect()).await
}

pub async fn delete(call: Call) -> Result<Response> {
    let name = call.named("name")?;
    let mechanisms = mechanisms_of(&call, name).await?;
    if mechanisms.is_empty() {
        return Err(Refusal::missing(format_args!("there is no user {name} with a SCRAM password")));
    }
    remove(&call, name, mechanisms).await
}

async fn remove(call: &Call, name: &str, mechanisms: Vec<ScramMechanism>) -> Result<Response> {
    for mechanism in mechanisms {
        let outcome = call.node.admin.delete_scram_credential(name, mechanism).await;
        call.audited(REQUEST, format!("User:{name}"), format!("delete {}", mechanism.name()), outcome)?;
    }
    answer(json!({ "name": name }))
}
