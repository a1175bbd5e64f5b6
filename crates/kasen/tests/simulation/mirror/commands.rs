//! What an operator does with `kasen mirror`: each command at any broker, again and again until it works.

use std::sync::Arc;
use std::time::Duration;

use kasen_broker::{Broker, Definition, Promotion};
use kasen_wire::{ApiError, ErrorCode};
use tokio::time::timeout;

use super::partitions;
use crate::story::{Event, Story};

const NAME: &str = "dr";
/// The node may go on with a call that the operator has given up on.
const PATIENCE: Duration = Duration::from_secs(5);
/// So that it gives up on a silent connection within a typical fault.
const CLIENT: [(&str, &str); 3] = [
    ("request.timeout.ms", "1000"),
    ("socket.connection.setup.timeout.ms", "500"),
    ("default.api.timeout.ms", "2000"),
];

/// Returns the answer, and how many attempts failed.
async fn insist<T: 'static>(
    story: &Story,
    command: impl AsyncFnOnce(Arc<Broker>) -> Result<T, ApiError> + Clone + 'static,
) -> (T, u64) {
    let mut failures = 0;
    loop {
        let node = story.shuffled(story.plan.brokers())[0];
        let outcome = timeout(PATIENCE, story.consoles.call(node, command.clone())).await;
        match outcome.unwrap_or_else(|_| Err(ErrorCode::REQUEST_TIMED_OUT.into())) {
            Ok(answer) => return (answer, failures),
            Err(error) => tracing::info!(%node, %error, "a command failed"),
        }
        failures += 1;
        story.pause(0..200).await;
    }
}

/// Returns once all the topics are the mirror's.
pub async fn create(here: &Story, source: &Story, reverse: bool) {
    let servers = source.plan.bootstrap_servers();
    // A throttled copy is behind the group's offsets.
    let (throttle, interval_ms) = (here.pick(&[None, None, Some(6000)]), Some(here.pick(&[300, 1500])));
    let create = async move |broker: Arc<Broker>| {
        let definition = Definition {
            name: NAME.into(),
            source: servers,
            topics: ".*".into(),
            client: CLIENT.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            throttle,
            interval_ms,
            groups: None,
            acls: None,
            schemas: None,
            reverse,
            dry_run: false,
        };
        broker.create_mirror(definition).await.map(drop)
    };
    insist(here, create).await;
    let is_mirrored = |name: &str| {
        let image = here.image.borrow();
        image.topic(name).is_some_and(|topic| image.mirror_of(topic.id).is_some())
    };
    here.until(|| partitions().iter().all(|partition| is_mirrored(&partition.topic))).await;
}

pub async fn promote(here: &Story, force: bool) {
    // With the producers stopped, safety must not rest on how long the source is watched.
    let quiet_ms = Some(here.pick(&[0, 300]));
    let promote = async move |broker: Arc<Broker>| {
        broker.promote_mirror(NAME, &Promotion { topics: None, force, quiet_ms }).await.map(drop)
    };
    here.count(Event::PromotionRepeated, insist(here, promote).await.1);
}

/// Returns once every partition is being copied.
pub async fn cut_tails(here: &Story) {
    let cut = async |broker: Arc<Broker>| {
        let partitions = broker.describe_mirror(NAME).await?.partitions;
        let tails = Vec::from_iter(partitions.iter().filter_map(|partition| partition.tail.clone()));
        broker.cut_mirror_tails(NAME, &tails).await?;
        let copying = partitions.iter().filter(|partition| partition.state == "copying").count();
        Ok((tails.len(), copying))
    };
    loop {
        let ((tails, copying), _) = insist(here, cut).await;
        here.count(Event::TailCut, tails as u64);
        if copying == partitions().len() {
            return;
        }
        here.pause(50..300).await;
    }
}
