//! AlterReplicaLogDirs (key 34), versions 1-2.
//!
//! The answer comes when a move has begun. Naming a replica's present directory cancels its move. For a
//! replica that is not on this node the answer is REPLICA_NOT_AVAILABLE, and the choice is remembered.

use std::collections::BTreeMap;
use std::path::Path;

use kasen_wire::access::Operation;
use kasen_wire::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kasen_wire::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::AlterReplicaLogDirs, 1..=2);

pub async fn handle(caller: &Caller, request: AlterReplicaLogDirsRequest) -> AlterReplicaLogDirsResponse {
    let (view, disks) = (caller.broker.view(), caller.broker.storage.disks());
    // The last mention of a partition counts.
    let mut wanted = BTreeMap::new();
    for directory in &request.dirs {
        let index = disks.iter().position(|disk| disk.absolute_path() == Path::new(&directory.path));
        for topic in &directory.topics {
            wanted
                .extend(topic.partitions.iter().map(|&partition| ((topic.name.as_str(), partition), index)));
        }
    }

    let (mut codes, mut asked, mut moves) = (BTreeMap::new(), Vec::new(), Vec::new());
    let permit = caller.require_on_cluster(Operation::Alter);
    for (name @ (topic, partition), directory) in wanted {
        if let Err(denial) = permit {
            codes.insert(name, denial.into());
            continue;
        }
        match (directory, view.image.topic(topic).filter(|topic| topic.partition(partition).is_some())) {
            (None, _) => drop(codes.insert(name, ErrorCode::LOG_DIR_NOT_FOUND)),
            (_, None) => drop(codes.insert(name, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
            (Some(directory), Some(topic)) => {
                asked.push(name);
                moves.push(((topic.id, partition), directory));
            }
        }
    }
    codes.extend(asked.into_iter().zip(caller.broker.storage.move_replicas(moves).await));

    let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for ((topic, partition_index), error_code) in codes {
        topics
            .entry(topic)
            .or_default()
            .push(AlterReplicaLogDirPartitionResult { partition_index, error_code });
    }
    let results = topics
        .into_iter()
        .map(|(name, partitions)| AlterReplicaLogDirTopicResult { topic_name: name.to_owned(), partitions });
    AlterReplicaLogDirsResponse { results: results.collect(), ..Default::default() }
}
