//! The decisions that nobody asks for: finishing an upgrade, elections that settings call for, and growing
//! internal topics.

use std::time::Duration;

use kasen_metadata::controller::{self, Upkeep};
use kasen_metadata::{Decision, Image};
use kasen_wire::ApiError;
use tokio::time::{Instant, sleep};

use crate::Broker;

/// Lets a burst of changes share one pass over the partitions.
const PAUSE_AFTER_CHANGE: Duration = Duration::from_millis(100);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub async fn run(broker: &Broker) {
    let mut images = broker.quorum.images();
    let mut last_rebalance = Instant::now();
    loop {
        let has_choice = images.borrow_and_update().brokers().len() > 1;
        let interval = broker.settings.elections.rebalance_interval.filter(|_| has_choice);
        let prefer_leaders = interval.is_some_and(|interval| last_rebalance.elapsed() >= interval);
        if let Err(error) = catch_up(broker, prefer_leaders).await {
            tracing::warn!(cause = error.message, "the controller's upkeep failed; will try again");
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        if prefer_leaders {
            last_rebalance = Instant::now();
        }
        let until_rebalance = interval.unwrap_or_default().saturating_sub(last_rebalance.elapsed());
        tokio::select! {
            biased;
            changed = images.changed() => if changed.is_err() { return },
            () = sleep(until_rebalance), if interval.is_some() => {}
        }
        sleep(PAUSE_AFTER_CHANGE).await;
    }
}

impl Broker {
    pub(super) fn is_upgrade_due(&self, image: &Image) -> bool {
        self.upgrade(image).is_ok_and(|(records, ())| !records.is_empty())
    }

    fn upgrade(&self, image: &Image) -> Decision<()> {
        let voters = Vec::from_iter(self.quorum.status().voters.iter().map(|voter| voter.id));
        controller::finish_upgrade(image, &voters)
    }
}

async fn finish_upgrade(broker: &Broker) -> Result<(), ApiError> {
    if broker.is_upgrade_due(&broker.quorum.image()) {
        broker.quorum.decide(|image| broker.upgrade(image)).await?;
        tracing::info!(features = ?broker.quorum.image().features(), "every node is upgraded");
    }
    Ok(())
}

async fn catch_up(broker: &Broker, prefer_leaders: bool) -> Result<(), ApiError> {
    finish_upgrade(broker).await?;
    let upkeep = || Upkeep {
        unclean_leader_election: broker.settings.elections.unclean,
        prefer_leaders,
        offsets_replication_factor: broker.settings.offsets.topic_replication_factor,
        transactions_replication_factor: broker.settings.transactions.topic_replication_factor,
    };
    // Looking first spares the quorum a round trip when, as nearly always, there is nothing to do.
    let mut has_work = !controller::upkeep(&broker.quorum.image(), upkeep())?.0.is_empty();
    while has_work {
        has_work = broker.quorum.decide(|image| controller::upkeep(image, upkeep())).await?;
    }
    Ok(())
}
