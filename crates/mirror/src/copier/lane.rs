//! One request to one of the source's brokers, for all the partitions that it leads.

use std::sync::Arc;
use std::time::Duration;

use kasen_replication::Throttle;
use tokio::time::{Instant, sleep, sleep_until};

use super::Shared;
use super::cursor::{Cursor, Want};
use crate::source::Question;
use crate::{Source, SourceError};

/// How long the source holds a fetch that finds nothing.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

/// Those that got records come last, so that the others have the first claim on the next response.
pub async fn round(shared: Arc<Shared>, mut cursors: Vec<Cursor>) -> Vec<Cursor> {
    if let Err(error) = exchange(&shared, &mut cursors).await {
        cursors.iter_mut().for_each(|cursor| cursor.fail(format_args!("cannot read the source: {error}")));
    }
    cursors.sort_by_key(|cursor| cursor.was_served);
    cursors
}

async fn exchange(shared: &Shared, cursors: &mut [Cursor]) -> Result<(), SourceError> {
    let source = shared.source()?;
    let rate = shared.mirror().throttle;
    if let Some(later) = rate.and_then(|rate| shared.throttle.pause_until(rate, Instant::now())) {
        sleep_until(later).await;
        return Ok(());
    }
    let (mut seeking, mut reading, mut wait) = (Vec::new(), Vec::new(), LONGEST_WAIT);
    for cursor in cursors {
        match cursor.want().await {
            Want::Start(route) => seeking.push((cursor, route)),
            Want::Records { route, offset, is_urgent } => {
                wait = if is_urgent { wait.min(super::pause_after(cursor.failures)) } else { wait };
                reading.push((cursor, route, offset));
            }
            Want::Followers(waited) => wait = wait.min(waited.max(SHORTEST_WAIT)),
            Want::Nothing => wait = Duration::ZERO,
        }
    }
    if !seeking.is_empty() {
        return seek(&source, seeking).await;
    } else if reading.is_empty() {
        sleep(wait).await;
        return Ok(());
    }

    let questions = reading.iter().map(|&(ref cursor, route, offset)| Question {
        partition: cursor.task.partition(),
        route,
        offset,
    });
    let (asked_at, portion) = (shared.now(), rate.map_or(usize::MAX, Throttle::portion));
    let answers = source.fetch(&Vec::from_iter(questions), wait, portion).await?;
    for ((cursor, ..), answer) in reading.into_iter().zip(answers) {
        let bytes = cursor.heed(answer, asked_at).await;
        if let Some(rate) = rate {
            shared.throttle.spend(bytes, rate, Instant::now());
        }
    }
    Ok(())
}

async fn seek(source: &Source, cursors: Vec<(&mut Cursor, crate::source::Route)>) -> Result<(), SourceError> {
    let partitions = Vec::from_iter(cursors.iter().map(|(cursor, route)| (cursor.task.partition(), *route)));
    let starts = source.starts(&partitions).await?;
    for ((cursor, route), start) in cursors.into_iter().zip(starts) {
        match start {
            Ok(start) => cursor.heed_start(start, route),
            Err(error) => cursor.fail(format_args!("cannot read the source: {error}")),
        }
    }
    Ok(())
}
