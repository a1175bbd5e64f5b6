//! Keeps the offsets of sinks that are paused or stopped, which would expire with `offsets.retention.minutes`.

use std::sync::Arc;
use std::time::Duration;

use kasen_client::{Client, ErrorCode, ProducerConfig, Progress, TransactionalProducer};
use tokio::time::sleep;

use crate::book::{Connector, Target};
use crate::plugin::{Error, Result};
use crate::task::{RENEWAL, group_id, transactional_id};
use crate::{Node, members};

/// Soon enough for a node that is often restarted.
const FIRST: Duration = Duration::from_secs(1);

pub async fn keep_offsets(node: &Node, client: &Client) {
    let _ = node.tasks.members.subscribe().wait_for(|it| !it.is_empty()).await;
    sleep(FIRST).await;
    loop {
        let (book, members) = (node.book.known().unwrap_or_default(), node.tasks.members.borrow().clone());
        for (name, connector) in
            book.connectors.iter().filter(|(_, it)| !it.is_source && it.target != Target::Running)
        {
            if members::place(&members, name, connector, 0) == Some(node.host.node())
                && let Err(error) = renew(node, client, name, connector).await
            {
                tracing::warn!(connector = name, %error, "the offsets of a sink that does not run were not renewed");
            }
        }
        sleep(RENEWAL).await;
    }
}

/// It acts as the first task, so whoever resumes the sink or changes its offsets fences it.
async fn renew(node: &Node, client: &Client, name: &str, connector: &Arc<Connector>) -> Result<()> {
    let mut config = ProducerConfig::default();
    config.transactional_id = Some(transactional_id(name, 0));
    let mut producer = TransactionalProducer::start(client, config).await?;
    let offsets = match node.admin.group_offsets(&group_id(name)).await {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => return Ok(()),
        offsets => offsets?,
    };
    let book = node.book.newest().await.map_err(Error::new)?;
    if !offsets.is_empty() && book.connectors.get(name).is_some_and(|now| now.target == connector.target) {
        let mut transaction = producer.begin().await?;
        transaction.add_offsets(Progress::of_group(group_id(name), offsets))?;
        transaction.commit().await?;
    }
    Ok(())
}
