//! What the requests that describe or change the cluster have in common.

pub mod configs;
mod permits;
pub mod states;
pub mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kasen_metadata::{Decision, Image, controller};
use kasen_wire::{ApiError, ErrorCode, NodeId};

use crate::Broker;

/// For requests that name no time limit. Kafka's admin client waits as long.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The most topics or resources in one change, which every other change waits for.
const MAX_ITEMS: usize = 10_000;

/// How a request wants its changes made.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub validate_only: bool,
    /// Clients send zero or less to mean "do not make me wait", not "do nothing": that gets the default.
    pub timeout_ms: i32,
}

impl Terms {
    pub fn within(timeout_ms: i32) -> Terms {
        Terms { validate_only: false, timeout_ms }
    }
}

impl Broker {
    /// Commits a decision within the request's time. Only the active controller can.
    pub(crate) async fn change<T>(
        &self,
        terms: Terms,
        decide: impl FnOnce(&Image) -> Decision<T>,
    ) -> Result<T, ApiError> {
        let timeout = u64::try_from(terms.timeout_ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis);
        let decision = self.quorum.decide(|image| {
            let (records, answer) = decide(image)?;
            Ok((if terms.validate_only { Vec::new() } else { records }, answer))
        });
        tokio::time::timeout(timeout.unwrap_or(DEFAULT_TIMEOUT), decision).await.map_err(|_| {
            let message = "The change was not committed in time, but may still be; check before retrying.";
            ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message)
        })?
    }

    /// Like `change`, for any number of partitions, which take as many decisions as they need. There is an
    /// outcome for each, in order.
    pub(crate) async fn change_partitions<I>(
        &self,
        timeout_ms: i32,
        partitions: &[I],
        decide: impl Fn(&Image, &[I]) -> Decision<Vec<Result<(), ApiError>>>,
    ) -> Result<Vec<Result<(), ApiError>>, ApiError> {
        let mut outcomes = Vec::new();
        for chunk in partitions.chunks(controller::MAX_PARTITION_CHANGES) {
            outcomes.extend(self.change(Terms::within(timeout_ms), |image| decide(image, chunk)).await?);
        }
        Ok(outcomes)
    }

    /// The image, once a majority has confirmed that there is no newer one.
    pub(crate) async fn newest_image(&self, timeout_ms: i32) -> Result<Image, ApiError> {
        self.change(Terms::within(timeout_ms), |image| Ok((Vec::new(), image.clone()))).await
    }

    /// Like `change`, for items that succeed or fail alone. There is an outcome for each, in order.
    pub(crate) async fn change_each<I, T: Clone>(
        &self,
        terms: Terms,
        items: &[I],
        check_whole: impl FnOnce(&Image) -> Result<(), ApiError>,
        decide: impl FnMut(&Image, &I) -> Decision<T>,
    ) -> Vec<Result<T, ApiError>> {
        let outcomes = self.change(terms, |image| {
            if items.len() > MAX_ITEMS {
                let message = format!("One request may change {MAX_ITEMS} things; split it.");
                return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
            }
            check_whole(image)?;
            controller::each(image, items, decide)
        });
        outcomes.await.unwrap_or_else(|error| vec![Err(error); items.len()])
    }
}

/// The keys that occur more than once.
pub fn repeated<K: Ord + Clone>(keys: impl IntoIterator<Item = K>) -> BTreeSet<K> {
    let mut seen = BTreeSet::new();
    keys.into_iter().filter(|key| !seen.insert(key.clone())).collect()
}

/// Keeps the first item for each key, and returns the keys that had more.
pub fn drop_repeats<T, K: Ord + Clone>(items: &mut Vec<T>, key: impl Fn(&T) -> K) -> BTreeSet<K> {
    let repeats = repeated(items.iter().map(&key));
    if !repeats.is_empty() {
        let mut seen = BTreeSet::new();
        items.retain(|item| seen.insert(key(item)));
    }
    repeats
}

/// The topics that a request names twice, or that `permit` refuses.
pub fn refusals<'a>(
    names: impl Iterator<Item = &'a String>,
    repeats: &BTreeSet<String>,
    permit: impl Fn(&str) -> Result<(), ApiError>,
) -> BTreeMap<&'a String, ApiError> {
    let refusal =
        |name: &String| if repeats.contains(name) { Some(named_twice()) } else { permit(name).err() };
    names.filter_map(|name| Some((name, refusal(name)?))).collect()
}

pub fn invalid_request(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, message)
}

pub fn named_twice() -> ApiError {
    invalid_request("The request names this more than once; name it once.")
}

/// An outcome as the error code and message of a response.
pub fn code_and_message<T>(outcome: &Result<T, ApiError>) -> (ErrorCode, Option<String>) {
    match outcome {
        Ok(_) => (ErrorCode::NONE, None),
        Err(error) => (error.code, Some(error.message.clone())),
    }
}

pub fn node_ids(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn numbers(ids: &[NodeId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}
