//! The driver of tiered storage. `docs/tiering.md` has the rules.

mod commit;
mod joining;
mod keeper;
mod leading;
mod metrics;
mod purge;
mod retention;
mod rounds;
mod switching;

use std::sync::Arc;
use std::time::Duration;

use kasen_env::Env;
use kasen_metadata::{Image, Tiered, is_tiering_enabled};
use kasen_replication::PartitionKey;
use kasen_settings::{Settings, TieringSettings};
use kasen_store::{Fault, Store};
use kasen_tier::{Home, Pointer, Tier, TierConfig};
use kasen_wire::Uuid;
use prometheus_client::metrics::counter::Counter;
use tokio::time::timeout;

use crate::{Broker, StartError};

/// A store that is down delays the start by no more than this.
const PROBE_WITHIN: Duration = Duration::from_secs(5);
pub use self::metrics::upload_lags;

#[derive(Default)]
pub struct Tiering {
    tier: Option<Arc<Tier>>,
    failed_turns: Counter,
    last_failure: parking_lot::Mutex<Option<String>>,
}

impl Tiering {
    /// `store` stands in for the one that the settings name.
    pub async fn open(
        env: &Env,
        settings: &Settings,
        store: Option<Arc<dyn Store>>,
    ) -> Result<Tiering, StartError> {
        let Some(url) = settings.tiering.url.as_ref().filter(|_| settings.is_broker) else {
            return Ok(Tiering::default());
        };
        let unusable = |cause: String| StartError::Store { cause };
        let store = match store {
            Some(store) => store,
            None => kasen_store::open(url, settings.tiering.options.expose())
                .map_err(|error| unusable(error.to_string()))?,
        };
        let unique = Uuid::from_random(env.random.bytes()).to_string();
        match timeout(PROBE_WITHIN, kasen_store::probe(&*store, &unique)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) if error.kind != Fault::Unavailable => return Err(unusable(error.to_string())),
            Ok(Err(error)) => tracing::warn!(%error, "starting although the object store is down"),
            Err(_) => tracing::warn!("starting although the object store does not answer"),
        }
        let tier = Tier::new(env.clone(), store, tier_config(&settings.tiering));
        Ok(Tiering { tier: Some(tier), ..Tiering::default() })
    }

    pub fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().clone()
    }

    pub fn tier(&self) -> Option<&Arc<Tier>> {
        self.tier.as_ref()
    }

    /// A broker that cannot reach the bucket could neither serve such a topic nor free its disk.
    pub fn check_needs(&self, image: &Image) -> Result<(), StartError> {
        let holding = image.tiered_partitions().filter_map(|((topic, _), _)| image.topic_by_id(topic));
        let mut tiered = holding.chain(image.topics().filter(|topic| is_tiering_enabled(&topic.configs)));
        match (tiered.next(), &self.tier) {
            (Some(topic), None) => Err(StartError::StoreMissing { topic: topic.name.to_string() }),
            _ => Ok(()),
        }
    }
}

pub fn start(broker: &Arc<Broker>) {
    if let Some(tier) = broker.tiering.tier() {
        tokio::spawn(broker.until_stopped(rounds::run(broker.clone(), tier.clone())));
        tokio::spawn(broker.until_stopped(purge::run(broker.clone(), tier.clone())));
    }
}

fn tier_config(settings: &TieringSettings) -> TierConfig {
    TierConfig {
        cache_bytes: settings.cache_bytes,
        max_pending_reads: settings.max_pending_reads,
        copy_bytes_per_second: settings.copy_bytes_per_second,
        fetch_bytes_per_second: settings.fetch_bytes_per_second,
    }
}

fn home(image: &Image, (topic, partition): PartitionKey) -> Home {
    Home::new(image.founding_id(), topic, partition)
}

/// Where a partition's committed manifest is, if it has one.
pub fn pointer(image: &Image, key: PartitionKey) -> Option<Pointer> {
    let Tiered { manifest, origin, .. } = &**image.tiered(key.0, key.1)?;
    let home = origin.clone().map_or_else(|| home(image, key), Home::from);
    Some(Pointer { home, manifest: manifest.clone()? })
}

/// What a replica has to know of its partition's part in the bucket.
pub fn replica_tiering(
    image: &Image,
    (topic, partition): PartitionKey,
) -> Option<kasen_replication::Tiering> {
    let &Tiered { start, end, last_epoch, is_in_doubt, revision, .. } = &**image.tiered(topic, partition)?;
    let is_returning = !is_tiering_enabled(&image.topic_by_id(topic)?.configs);
    Some(kasen_replication::Tiering { start, end, last_epoch, is_returning, is_in_doubt, revision })
}
