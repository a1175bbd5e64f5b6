//! Making mirrored topics this cluster's own. Each call waits for a bounded time, and can be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_coordinator::Pattern;
use kasen_metadata::{CopyState, Image, Mirror, Stage, Topic};
use kasen_mirror::Source;
use kasen_wire::{ApiError, ErrorCode, Offset, ProducerId, TopicPartition};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::ChangeMirror;
use super::status::PartitionStatus;
use crate::Broker;
use crate::admin::invalid_request;

const DEFAULT_QUIET_MS: u64 = 3000;
const MAX_QUIET_MS: u64 = 120_000;
const PATIENCE: Duration = Duration::from_secs(10);
/// For the source's last offsets, in a promotion that does not depend on it.
const FORCED_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
const BY_FORCE: &str = "or promote with --force";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    /// A regular expression. Without one, all are promoted and the mirror ends.
    pub topics: Option<String>,
    #[serde(default)]
    pub force: bool,
    /// How long the source must be seen to stand still.
    pub quiet_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct Promoted {
    pub topics: Vec<String>,
    /// The partitions in which transactions were open.
    pub aborted_in: Vec<String>,
    pub notes: Vec<String>,
}

impl Broker {
    pub async fn promote_mirror(&self, name: &str, promotion: &Promotion) -> Result<Promoted, ApiError> {
        let (mirror, pattern) =
            (self.newest_mirror(name).await?, promotion.topics.as_deref().map(Pattern::new).transpose()?);
        let quiet_ms = promotion.quiet_ms.unwrap_or(DEFAULT_QUIET_MS);
        if quiet_ms > MAX_QUIET_MS {
            return Err(invalid_request(format!("The source can be watched for at most {MAX_QUIET_MS} ms.")));
        }
        let chosen = |image: &Image, stages: &[Stage]| {
            let is_chosen =
                |topic: &Topic| pattern.as_ref().is_none_or(|pattern| pattern.matches(&topic.name));
            let topics = image
                .topics_of(name)
                .filter(|(topic, origin)| is_chosen(topic) && stages.contains(&origin.stage));
            Vec::from_iter(topics.map(|(topic, _)| topic.clone()))
        };
        let all = [Stage::Mirrored, Stage::Promoting, Stage::Promoted];
        if pattern.is_some() && chosen(&self.quorum.image(), &all).is_empty() {
            return Err(invalid_request(format!(
                "No topic of mirror '{name}' matches; correct the pattern."
            )));
        }
        let waiting = || chosen(&self.quorum.image(), &[Stage::Mirrored]);
        let (topics, notes) = match waiting() {
            topics if topics.is_empty() && (mirror.is_promoted || pattern.is_some()) => (topics, Vec::new()),
            topics if promotion.force => {
                let notes = self.take_last_offsets(&mirror, &topics).await;
                (waiting(), notes)
            }
            _ => self.catch_up(&mirror, waiting, pattern.is_none(), Duration::from_millis(quiet_ms)).await?,
        };
        let topics = topics.iter().map(|topic| topic.id).collect();
        self.ask_controller(ChangeMirror::Promote {
            name: name.to_owned(),
            topics,
            is_whole: pattern.is_none(),
        })
        .await?;

        let mut images = self.quorum.images();
        let sealed = images.wait_for(|image| chosen(image, &[Stage::Promoting]).is_empty());
        if timeout(PATIENCE, sealed).await.is_err() {
            return Err(not_yet(
                "The promotion has begun, and waits for each partition's leader and in-sync replicas.",
            ));
        }
        let image = self.quorum.image();
        let mut promoted = Promoted { topics: Vec::new(), aborted_in: Vec::new(), notes };
        for topic in chosen(&image, &[Stage::Promoted]) {
            let had_open =
                |state: &CopyState| matches!(state, CopyState::Sealed(seam) if seam.end > seam.copied);
            let aborted = image.copy_states(&topic).filter(|(_, state)| had_open(state));
            promoted.aborted_in.extend(aborted.map(|(index, _)| format!("{}-{index}", topic.name)));
            promoted.topics.push(topic.name.to_string());
        }
        promoted.topics.sort();
        Ok(promoted)
    }

    async fn take_last_offsets(&self, mirror: &Mirror, topics: &[Arc<Topic>]) -> Vec<String> {
        let carry =
            async { self.carry_groups(&Source::new(mirror, &self.env)?, mirror, &names(topics), None).await };
        let notes = timeout(FORCED_PATIENCE, carry).await.ok().and_then(Result::ok);
        notes.unwrap_or_else(|| {
            vec!["The source did not answer, so groups keep the offsets that were last carried".into()]
        })
    }

    /// Returns the topics, which have all that their source has, and notes.
    async fn catch_up(
        &self,
        mirror: &Mirror,
        waiting: impl Fn() -> Vec<Arc<Topic>>,
        is_whole: bool,
        quiet: Duration,
    ) -> Result<(Vec<Arc<Topic>>, Vec<String>), ApiError> {
        let source = Source::new(mirror, &self.env)?;
        // The source may have partitions that the steward has yet to see.
        let mut plan = self.follow_source(&source, mirror).await?;
        let topics = waiting();
        let names = names(&topics);
        self.lag(&source, mirror, &names, &BTreeMap::new()).await?;
        if let Some(topic) = names.difference(&plan.topics).next() {
            let message =
                format!("The source does not show topic {topic} as it was; see `describe`, {BY_FORCE}.");
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        if let Some(gap) = plan.unread_acls.as_ref().or(plan.unread_topic.as_ref().filter(|_| is_whole)) {
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, format!("{gap}; mend that, {BY_FORCE}.")));
        }
        let partitions = topics.iter().flat_map(|topic| {
            (0..topic.partitions.len() as i32).map(|index| TopicPartition::new(topic.name.clone(), index))
        });
        let partitions = Vec::from_iter(partitions);
        let ends = source.ends(&partitions).await?;
        let check_quiet =
            async || match source.ends(&partitions).await?.into_iter().find(|(at, end)| ends[at] != *end) {
                Some((partition, _)) => Err(ApiError::new(
                    ErrorCode::POLICY_VIOLATION,
                    format!("The source's {partition} is still written to; stop its producers, {BY_FORCE}."),
                )),
                None => Ok(()),
            };
        sleep(quiet).await;
        check_quiet().await?;
        let deadline = Instant::now() + PATIENCE;
        while let Some(lag) = self.lag(&source, mirror, &names, &ends).await? {
            if Instant::now() >= deadline {
                return Err(not_yet(lag));
            }
            sleep(POLL).await;
        }
        plan.notes.extend(self.carry_groups(&source, mirror, &names, Some(&ends)).await?);
        check_quiet().await?;
        Ok((topics, super::steward::abridged(plan.notes)))
    }

    /// What is missing, if anything. It fails if waiting would not help.
    async fn lag(
        &self,
        source: &Source,
        mirror: &Mirror,
        topics: &BTreeSet<String>,
        ends: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<Option<String>, ApiError> {
        let (mut lag, mut producers) = (None, BTreeSet::new());
        for status in self.describe_mirror(&mirror.name).await?.partitions {
            let PartitionStatus { topic, partition, state, copied, source_end, reason, open, .. } = status;
            let at = TopicPartition::new(topic, partition);
            if !topics.contains(&*at.topic) {
                continue;
            } else if matches!(state, "stopped" | "diverged") {
                let message = format!("{at} has {state}; see `describe`, {BY_FORCE}.");
                return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
            }
            producers.extend(open.into_iter().map(ProducerId));
            let end = ends.get(&at).copied();
            if state != "copying" || copied != end || source_end != end {
                let behind = end.zip(copied).map(|(end, copied)| format!("{} offsets behind", end - copied));
                lag = lag.or(Some(format!(
                    "{at} has yet to catch up: {}.",
                    reason.or(behind).unwrap_or(state.into())
                )));
            }
        }
        if lag.is_none() && !producers.is_empty() {
            check_undecided(source, &producers).await?;
        }
        Ok(lag)
    }
}

/// A commit is acknowledged before its markers are written, so a transaction that is open in a quiet log may have been
/// committed. A coordinator that is away lists nothing, so only its word that one is undecided allows the abort.
async fn check_undecided(source: &Source, producers: &BTreeSet<ProducerId>) -> Result<(), ApiError> {
    let Some(undecided) = source.undecided(producers).await? else { return Ok(()) };
    match producers.difference(&undecided).next() {
        None => Ok(()),
        Some(producer) => Err(not_yet(format!(
            "The source may have committed the open transaction of producer {producer}; wait for its markers, \
             let the mirror's user describe its transactional id, {BY_FORCE}."
        ))),
    }
}

fn names(topics: &[Arc<Topic>]) -> BTreeSet<String> {
    topics.iter().map(|topic| topic.name.to_string()).collect()
}

fn not_yet(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message)
}
