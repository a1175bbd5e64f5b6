//! DescribeLogDirs (key 35), versions 1-5.
//!
//! A failed directory is listed with KAFKA_STORAGE_ERROR. A replica that is being moved is listed twice: where
//! it is, and as a future replica where it is going.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_wire::access::Operation;
use kasen_wire::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kasen_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use kasen_wire::{ApiKey, ErrorCode};
use tokio::time::timeout;

use crate::api::{Api, Caller};
use crate::storage::Disk;
use crate::view::{HostedTopic, View};

pub const API: Api = Api::new(ApiKey::DescribeLogDirs, 1..=5);

/// A disk that takes longer is described without its space.
const SPACE_PATIENCE: Duration = Duration::from_secs(5);

/// `None` asks for every partition.
type Selection<'a> = Option<BTreeSet<(&'a str, i32)>>;

pub async fn handle(caller: &Caller, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Describe) {
        return DescribeLogDirsResponse { error_code: denial.into(), ..Default::default() };
    }
    let view = caller.broker.view();
    let selection: Selection<'_> = request.topics.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic.as_str(), index)))
            .collect()
    });
    let disks = caller.broker.storage.disks().into_iter().enumerate();
    let results: Vec<_> = disks.map(|(index, disk)| describe(&view, index, disk, &selection)).collect();
    DescribeLogDirsResponse { results: join_all(results).await, ..Default::default() }
}

async fn describe(view: &View, index: usize, disk: Disk, selection: &Selection<'_>) -> DescribeLogDirsResult {
    let mut result =
        DescribeLogDirsResult { log_dir: disk.absolute_path().display().to_string(), ..Default::default() };
    let Some(directory) = disk.directory else {
        return DescribeLogDirsResult { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..result };
    };
    match timeout(SPACE_PATIENCE, directory.space()).await {
        Ok(Ok(space)) => {
            (result.total_bytes, result.usable_bytes) = (space.total as i64, space.available as i64)
        }
        Ok(Err(error)) => return DescribeLogDirsResult { error_code: error.code(), ..result },
        Err(_) => {}
    }
    for (name, topic) in &view.topics {
        let mut partitions = partitions_in(view, topic, index);
        partitions.retain(|partition| {
            selection.as_ref().is_none_or(|chosen| chosen.contains(&(name, partition.partition_index)))
        });
        if !partitions.is_empty() {
            result.topics.push(DescribeLogDirsTopic { name: name.to_string(), partitions });
        }
    }
    result
}

fn partitions_in(view: &View, topic: &HostedTopic, directory: usize) -> Vec<DescribeLogDirsPartition> {
    let describe = topic.replicas().filter_map(|(replica, home)| {
        let partition_index = replica.key().1;
        if home == directory {
            return Some(DescribeLogDirsPartition {
                partition_index,
                partition_size: replica.log().size() as i64,
                offset_lag: replica.lag(),
                is_future_key: false,
            });
        }
        let future = view.futures.get(&replica.key()).filter(|future| future.directory == directory)?;
        let progress = *future.progress.borrow();
        Some(DescribeLogDirsPartition {
            partition_index,
            partition_size: progress.copied_bytes as i64,
            offset_lag: progress.missing_offsets,
            is_future_key: true,
        })
    });
    describe.collect()
}
