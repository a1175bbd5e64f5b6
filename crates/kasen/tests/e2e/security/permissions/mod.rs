//! What each request needs in ACLs, and what a denied caller can learn.

mod fetching;
mod forwarding;
mod patterns;
mod producing;
mod table;
mod topics;

use kasen_permissions::Scene;
use kasen_permissions::requests::*;
use kasen_wire::ErrorCode;
use kasen_wire::access::Operation::{self, *};
use kasen_wire::messages::*;

use super::{allow, log_in, node_with, sasl_settings};
use crate::harness::*;

const OK: ErrorCode = ErrorCode::NONE;
const TOPIC_DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
const CLUSTER_DENIED: ErrorCode = ErrorCode::CLUSTER_AUTHORIZATION_FAILED;
const CLUSTER: &str = "Cluster:kafka-cluster";

/// A node, its super user, and a user without ACLs.
struct Site {
    node: Node,
    admin: Connection,
    alice: Connection,
}

impl Site {
    fn start() -> Site {
        let node = node_with(&[
            ("offsets.topic.num.partitions", "1"),
            ("transaction.state.log.num.partitions", "1"),
            ("group.consumer.assignment.interval.ms", "0"),
            ("group.consumer.session.timeout.ms", "600000"),
            ("group.consumer.max.session.timeout.ms", "600000"),
        ]);
        Site { admin: log_in(&node.address(), "admin"), alice: log_in(&node.address(), "alice"), node }
    }

    /// A new topic with one record. All such scenes have the same group and transactional id.
    fn topic(&mut self, name: &str) -> Scene {
        let mut scene = missing(name);
        scene.topic_id = self.admin.create_topic(name, 1, &[]);
        self.admin.produce(name, 0, batch(&["first"]));
        scene
    }

    fn allow_topic(&mut self, user: &str, operation: Operation, scene: &Scene) {
        allow(&mut self.admin, user, operation, &format!("Topic:{}", scene.topic));
    }

    fn allow_group(&mut self, user: &str, operation: Operation, scene: &Scene) {
        allow(&mut self.admin, user, operation, &format!("Group:{}", scene.group));
    }

    fn topic_names(&mut self) -> Vec<String> {
        let topics = self.admin.call(12, &MetadataRequest { topics: None, ..Default::default() }).topics;
        topics.into_iter().filter_map(|topic| topic.name).collect()
    }

    /// Gives the scene a producer, once its coordinator has loaded.
    fn init_producer(&mut self, scene: &mut Scene) {
        self.admin.call(4, &find_transaction(scene));
        let response = retry("the producer has an id", || {
            let response = self.admin.call(4, &init_transactions(scene));
            if response.error_code == OK { Ok(response) } else { Err(format!("{response:?}")) }
        });
        (scene.producer.id.0, scene.producer.epoch) = (response.producer_id, response.producer_epoch);
    }

    fn wait_for_groups(&mut self, scene: &Scene) {
        self.admin.call(4, &find_group(scene));
        eventually("groups load", || self.admin.call(8, &all_offsets(scene)).groups[0].error_code == OK);
    }
}

fn missing(topic: &str) -> Scene {
    let mut scene = Scene::numbered(0, 1, 0);
    scene.topic = topic.into();
    scene
}

fn revoke_all(admin: &mut Connection, user: &str) {
    let mut scene = missing("");
    scene.subject = user.into();
    let deleted = admin.call(3, &delete_acls(&scene)).filter_results.remove(0);
    assert!(!deleted.matching_acls.is_empty(), "{deleted:?}");
}

/// Three nodes, to which the harness connects as the super user.
fn secured_cluster() -> Cluster {
    let nodes = Cluster::builder().combined(&[1, 2, 3]).set_all(&sasl_settings());
    nodes.opener(|address| Ok(log_in(address, "admin"))).start()
}
