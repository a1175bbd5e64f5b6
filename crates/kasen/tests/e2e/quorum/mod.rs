//! The metadata quorum: elections, observers, changes of voters, and recovery.

mod elections;
pub mod recover;
mod upgrade;
mod voters;

use std::fs;
use std::path::Path;

use kasen_wire::Uuid;
use kasen_wire::messages::describe_quorum_response::ReplicaState;

use crate::harness::*;

fn others(leader: i32) -> [i32; 2] {
    [leader % 3 + 1, (leader + 1) % 3 + 1]
}

fn ids(replicas: &[ReplicaState]) -> Vec<i32> {
    replicas.iter().map(|replica| replica.replica_id).collect()
}

/// From the file in which Kafka's quorum tool looks for it.
fn directory_id(node: &Node) -> Uuid {
    let properties = fs::read_to_string(node.metadata_dir().join("meta.properties")).unwrap();
    properties.lines().find_map(|line| line.strip_prefix("directory.id=")).unwrap().parse().unwrap()
}

/// Until these nodes vote, each with the directory that it has now.
#[track_caller]
fn wait_for_identities(cluster: &Cluster, voters: &[i32]) {
    let expected = Vec::from_iter(voters.iter().map(|&id| (id, directory_id(&cluster[id]))));
    retry("the voters are the present nodes", || {
        let present = cluster.quorum().current_voters;
        let present = Vec::from_iter(present.iter().map(|it| (it.replica_id, it.replica_directory_id)));
        if present == expected { Ok(()) } else { Err(format!("{present:?}")) }
    });
}

pub fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}
