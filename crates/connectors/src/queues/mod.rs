//! Message queues. A message is acknowledged only after its record is committed, and an offset only after the queue's
//! broker has confirmed its message. A failure between the two repeats it.

#[cfg(feature = "amqp")]
pub mod amqp;
#[cfg(feature = "mqtt")]
pub mod mqtt;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
mod tls;

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use kasen_connect::data::Record;
use kasen_connect::plugin::{Error, Result, Settings};
use kasen_connect::{Outbox, fail};
use reqwest::Url;
use tokio::time::timeout;

/// Of messages that are not acknowledged yet.
const WINDOW: usize = 500;
/// A broker sends no more until some are acknowledged, so a lull ends the batch.
const LULL: Duration = Duration::from_millis(2);
/// For a broker to confirm what it was sent. One that is short of room holds back instead of refusing.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for some messages and commits their records. Returns what acknowledges them.
async fn commit_some<A>(
    outbox: &mut Outbox,
    messages: &mut (impl Stream<Item = Result<(Result<Record>, A)>> + Unpin),
) -> Result<Vec<A>> {
    let (mut receipts, mut next) = (Vec::new(), messages.next().await);
    loop {
        let Some((record, receipt)) = next.transpose()? else {
            fail!("the broker has ended the subscription")
        };
        match record {
            Ok(record) => outbox.send(record).await?,
            Err(cause) => outbox.reject(b"", cause).await?,
        }
        receipts.push(receipt);
        let is_enough = receipts.len() >= WINDOW || (outbox.is_due() && receipts.len() >= WINDOW / 10);
        if is_enough {
            break;
        }
        let Ok(more) = timeout(LULL, messages.next()).await else { break };
        next = more;
    }
    outbox.commit().await.map(|()| receipts)
}

async fn confirmed<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.map_err(|_| {
        Error::new(format_args!("the broker has not confirmed messages for {} s", PATIENCE.as_secs()))
    })?
}

/// A host, a port, and whether it speaks TLS. Each of `schemes` has its usual port and says that.
fn address(settings: &Settings, key: &str, schemes: &[(&str, u16, bool)]) -> Result<(String, u16, bool)> {
    let read = || {
        let url = Url::parse(settings.text(key)).ok()?;
        let (_, port, uses_tls) = schemes.iter().find(|it| it.0 == url.scheme())?;
        let is_bare =
            !url.authority().contains('@') && ["", "/"].contains(&url.path()) && url.query().is_none();
        is_bare.then_some((
            url.host_str()?.trim_matches(['[', ']']).to_owned(),
            url.port().unwrap_or(*port),
            *uses_tls,
        ))
    };
    let schemes = Vec::from_iter(schemes.iter().map(|it| it.0)).join(", ");
    read().ok_or_else(|| {
        settings.fault(
            key,
            format_args!("it is SCHEME://HOST:PORT and no more, where the scheme is one of {schemes}"),
        )
    })
}

/// The same with each try, so that a consumer can tell a repeat.
fn message_id(record: &Record) -> String {
    record.origin().map(|(partition, offset)| format!("{partition}-{offset}")).unwrap_or_default()
}
