//! `ASSERT TOPIC` and `ASSERT SCHEMA`, with which a script waits for what it needs.

use std::time::Duration;

use kasen_sql::syntax::ast::{Asserted, Assertion, Property};
use kasen_sql::{Result, refuse};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::{Session, describe, registry_refusal};
use crate::unavailable;

const DEFAULT_TIMEOUT_MS: i64 = 1000;
/// Less than a connection's lifetime.
const MAX_TIMEOUT_MS: i64 = 120_000;
const PAUSE: Duration = Duration::from_millis(100);

pub async fn check(session: &Session, Assertion { exists, about, timeout_ms }: &Assertion) -> Result<Value> {
    let patience = timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
    if patience > MAX_TIMEOUT_MS {
        refuse!(Limit, "an assertion waits at most {} seconds", MAX_TIMEOUT_MS / 1000);
    }
    let deadline = Instant::now() + Duration::from_millis(patience as u64);
    loop {
        let (lack, entity) = match about {
            Asserted::Topic(name, properties) => (
                topic_lack(session, &name.text, properties).await?,
                json!({ "@type": "assert_topic", "topicName": name.text, "exists": exists }),
            ),
            Asserted::Schema { subject, id } => (
                schema_lack(session, subject.as_deref(), *id).await?,
                json!({ "@type": "assert_schema", "subject": subject, "id": id, "exists": exists }),
            ),
        };
        match lack {
            _ if lack.is_none() == *exists => return Ok(entity),
            _ if Instant::now() < deadline => sleep(PAUSE).await,
            Some(lack) => refuse!(Mismatch, "the assertion fails: {lack}"),
            None => refuse!(Exists, "the assertion fails: it exists"),
        }
    }
}

/// What the user may not describe is not there.
async fn topic_lack(session: &Session, name: &str, properties: &[Property]) -> Result<Option<String>> {
    let Some(topic) = describe(&session.node.admin, name).await?.filter(|_| session.sees(name)) else {
        return Ok(Some(format!("there is no topic {}", kasen_sql::shortened(name))));
    };
    for Property { key, value } in properties {
        let actual = match &*key.text {
            "PARTITIONS" => topic.partitions.len(),
            "REPLICAS" => topic.partitions.first().map_or(0, |it| it.replicas.len()),
            _ => refuse!(Property at key.at, "only PARTITIONS and REPLICAS can be asserted"),
        };
        if *value != actual.to_string() {
            return Ok(Some(format!("the topic's {key} is {actual}")));
        }
    }
    Ok(None)
}

async fn schema_lack(session: &Session, subject: Option<&str>, id: Option<i32>) -> Result<Option<String>> {
    let registry = &session.node.registry;
    let exists = match subject {
        Some(subject) => {
            let topic =
                ["-key", "-value"].iter().find_map(|ending| subject.strip_suffix(ending)).unwrap_or(subject);
            let ids = registry.ids(subject).await.map_err(|it| unavailable(it.message))?;
            session.sees(topic) && ids.into_iter().any(|it| id.is_none_or(|id| id == it))
        }
        None => registry
            .schema(session.visitor.clone(), id.unwrap_or_default())
            .await
            .map_err(registry_refusal)?
            .is_some(),
    };
    Ok((!exists).then(|| "the registry has no such schema".to_owned()))
}
