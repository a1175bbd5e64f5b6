//! Writes events at a fixed rate, and times their acknowledgements.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kasen_client::{Client, Producer, ProducerConfig, Record};
use tokio::time;

use super::events::{EVENTS, Event};

/// Far longer than a fault and the recovery from it.
const PATIENCE: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct Writer {
    pub acknowledged: AtomicU64,
    pub is_stopping: AtomicBool,
    /// From each event's planned time. They are kept while this is not `None`.
    pub latencies: Mutex<Option<Vec<Duration>>>,
}

impl Writer {
    /// Returns once it has been stopped, and all that it sent is acknowledged.
    pub async fn run(&self, client: Client, per_second: f64) -> Result<()> {
        let mut config = ProducerConfig::default();
        (config.linger, config.delivery_timeout, config.max_block) = (Duration::ZERO, PATIENCE, PATIENCE);
        let producer = Producer::new(&client, config)?;
        let mut ticks = time::interval(Duration::from_secs_f64(1.0 / per_second));
        let (mut unanswered, mut number) = (FuturesUnordered::new(), 0);
        while !(self.is_stopping.load(SeqCst) && unanswered.is_empty()) {
            tokio::select! {
                planned = ticks.tick() => if !self.is_stopping.load(SeqCst) {
                    let event = Event::new(number);
                    let (key, value) = (event.key(), serde_json::to_vec(&event)?);
                    let delivery = producer.send(Record::new(EVENTS).key(&key).value(&value)).await?;
                    unanswered.push(async move { delivery.await.map(|_| planned.elapsed()) });
                    number += 1;
                },
                Some(answer) = unanswered.next() => self.note(answer?),
            }
        }
        Ok(producer.close().await?)
    }

    fn note(&self, latency: Duration) {
        self.acknowledged.fetch_add(1, SeqCst);
        if let Some(latencies) = &mut *self.latencies.lock().expect("no holder panics") {
            latencies.push(latency);
        }
    }
}
