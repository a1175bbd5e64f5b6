//! DescribeLogDirs (key 35), versions 1-5.

use std::collections::BTreeSet;

use kasen_wire::ApiKey;
use kasen_wire::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kasen_wire::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::DescribeLogDirs, 1..=5);

/// `None` asks for every partition.
type Selection<'a> = Option<BTreeSet<(&'a str, i32)>>;

pub async fn handle(caller: &Caller, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let view = caller.broker.view();
    let selection: Selection<'_> = request.topics.as_ref().map(|topics| {
        topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic.as_str(), index)))
            .collect()
    });
    let mut results = Vec::new();
    for (index, directory) in caller.broker.directories[..view.settings.log_dirs.len()].iter().enumerate() {
        let log_dir = directory.path().display().to_string();
        results.push(match directory.space().await {
            Ok(space) => DescribeLogDirsResult {
                log_dir,
                topics: topics_in(&view, index, &selection),
                total_bytes: space.total as i64,
                usable_bytes: space.available as i64,
                ..Default::default()
            },
            Err(error) => DescribeLogDirsResult { log_dir, error_code: error.code(), ..Default::default() },
        });
    }
    DescribeLogDirsResponse { results, ..Default::default() }
}

fn topics_in(view: &View, directory: usize, selection: &Selection<'_>) -> Vec<DescribeLogDirsTopic> {
    let topics = view.topics.iter().map(|(name, topic)| {
        let logs = topic.replicas().filter(|(_, at)| *at == directory).map(|(replica, _)| replica.log());
        let partitions = logs.map(|log| DescribeLogDirsPartition {
            partition_index: log.id().partition.partition,
            partition_size: log.size() as i64,
            ..Default::default()
        });
        let selected = partitions.filter(|partition| {
            selection.as_ref().is_none_or(|chosen| chosen.contains(&(name, partition.partition_index)))
        });
        DescribeLogDirsTopic { name: name.to_string(), partitions: selected.collect() }
    });
    topics.filter(|topic| !topic.partitions.is_empty()).collect()
}
