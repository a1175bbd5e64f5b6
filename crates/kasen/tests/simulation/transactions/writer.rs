//! Producers that commit, abort, dawdle, and go on after they have been replaced.

use std::time::Duration;

use kasen_client::{Client, TransactionError, TransactionalProducer};
use kasen_env::Env;
use tokio::time::sleep;

use super::attempt::{Attempt, Outcome};
use super::{SOURCE, Workshop, partitions, table};
use crate::clients;
use crate::plan::Work;
use crate::story::{Event, promise};

impl Workshop {
    /// Goes on until it has committed after the faults.
    pub async fn write(&self, env: &Env, name: &'static str) {
        let story = &self.story;
        let client = clients::connect(env, story.plan, name);
        // Only its timeout can end what was left open under an id that is not used again.
        let id = format!("{name}-{}", story.random.below(4));
        loop {
            let timeout = Duration::from_millis(story.pick(&[500, 1000, 3000]));
            let mut producer = self.producer(&client, &id, timeout).await;
            loop {
                let is_last = story.is_calm();
                match self.transact(&client, &id, &mut producer, timeout).await {
                    Ok(()) if is_last => return,
                    Ok(()) | Err(TransactionError::Aborted(_)) => story.pause(0..100).await,
                    Err(_) => break,
                }
            }
        }
    }

    async fn transact(
        &self,
        client: &Client,
        id: &str,
        producer: &mut TransactionalProducer,
        timeout: Duration,
    ) -> Outcome {
        let story = &self.story;
        let mut attempt = Attempt::begin(self, producer).await?;
        self.fill(&mut attempt).await?;
        match story.random.below(if story.is_calm() { 1 } else { 40 }) {
            1..=8 => attempt.abort().await,
            9 => {
                sleep(timeout).await;
                self.fill(&mut attempt).await.inspect_err(|_| story.count(Event::TransactionTimedOut, 1))?;
                attempt.commit().await
            }
            10 | 11 => {
                let _zombie = std::mem::replace(producer, self.producer(client, id, timeout).await);
                let wrote = if story.random.one_in(2) { self.fill(&mut attempt).await } else { Ok(()) };
                let outcome = attempt.commit_in_vain().await;
                promise!(outcome.is_err(), "a replaced producer of {id} has committed, after {wrote:?}");
                story.count(Event::ZombieFenced, 1);
                Ok(())
            }
            // Nobody hears the answer.
            12 | 13 => tokio::time::timeout(story.millis(0..80), attempt.commit()).await.unwrap_or(Ok(())),
            _ => attempt.commit().await,
        }
    }

    /// Every transaction writes to the source, which tells its outcome even when the table has forgotten it.
    async fn fill(&self, attempt: &mut Attempt<'_>) -> Outcome {
        let story = &self.story;
        for _ in 0..=story.random.below(3) {
            let partition = story.shuffled(partitions(SOURCE)).remove(0);
            attempt
                .send(&partition, "key".into(), Some(".".repeat(story.random.below(100) as usize)))
                .await?;
        }
        if story.plan.work == Work::Table {
            for _ in 0..=story.random.below(3) {
                let (key, value) = self.table.next_change(story);
                attempt.send(&table::partition(), key, value).await?;
            }
        } else if story.random.one_in(2) {
            return Ok(());
        }
        attempt.flush().await?;
        story.pause(0..100).await;
        Ok(())
    }

    /// Writes in a transaction that stays open until `name` is next used as an id.
    pub async fn leave_open(&self, env: &Env, name: &'static str) {
        let client = clients::connect(env, self.story.plan, name);
        let mut producer = self.producer(&client, name, Duration::from_mins(10)).await;
        if let Ok(mut attempt) = Attempt::begin(self, &mut producer).await
            && self.fill(&mut attempt).await.is_ok()
        {
            // A transaction that is dropped would be aborted.
            std::future::pending::<()>().await;
        }
    }

    /// Commits a record to every partition of the source.
    pub async fn write_last(&self, client: &Client) {
        let write = async || {
            let mut producer = self.producer(client, "last", Duration::from_secs(3)).await;
            let mut attempt = Attempt::begin(self, &mut producer).await?;
            for partition in partitions(SOURCE) {
                attempt.send(&partition, super::LAST.into(), None).await?;
            }
            attempt.commit().await
        };
        while write().await.is_err() {}
    }
}
