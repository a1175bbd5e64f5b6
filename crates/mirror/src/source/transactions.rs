//! What the source's coordinators say of its transactions.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use kasen_client::Error;
use kasen_wire::messages::ListTransactionsRequest;
use kasen_wire::{NodeId, ProducerId};

use super::{Result, Source, SourceError, check};

impl Source {
    /// Those of `producers` whose transactions are known to be undecided. `None` before Kafka 3.0, which cannot tell.
    pub async fn undecided(&self, producers: &BTreeSet<ProducerId>) -> Result<Option<BTreeSet<ProducerId>>> {
        let request = &ListTransactionsRequest {
            state_filters: vec!["Ongoing".into()],
            producer_id_filters: producers.iter().map(|id| id.0).collect(),
            ..Default::default()
        };
        let brokers = self.metadata(Some(&[])).await?.brokers;
        let shares = brokers.iter().map(|broker| async move {
            let broker = NodeId(broker.node_id);
            let listed = self.client.send(broker, request, ..).await?;
            check(format_args!("the transactions of broker {broker}"), listed.error_code)?;
            Ok(listed.transaction_states)
        });
        match try_join_all(shares).await {
            Ok(shares) => Ok(Some(shares.iter().flatten().map(|it| ProducerId(it.producer_id)).collect())),
            Err(SourceError::Client(Error::Protocol(_))) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
