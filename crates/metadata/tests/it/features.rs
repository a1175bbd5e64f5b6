//! Feature levels, and the upgrade of a cluster one node at a time.

use kasen_metadata::controller::{self, FeatureUpdate, Layout};
use kasen_metadata::{FeatureRanges, MetadataRecord, TRANSACTIONS_TOPIC, supported_features};
use kasen_wire::{ErrorCode, NodeId};

use crate::board::{Board, Event};
use crate::steps::{id, nodes};

const VERSION: &str = "kasen.version";
const VOTER: i32 = 100;

fn older() -> FeatureRanges {
    [(VERSION.to_owned(), 2..=2)].into()
}

pub fn at_level(level: i16) -> Board {
    let mut board = Board::default();
    board.image.apply(&MetadataRecord::ClusterFounded { cluster_id: "old".into(), founding_id: id(7) });
    board.image.apply(&MetadataRecord::FeatureFinalized { name: VERSION.into(), level });
    board
}

impl Board {
    fn start_controller(&mut self, node: i32, features: FeatureRanges) {
        self.commit(|image| controller::register_controller(image, NodeId(node), features)).unwrap();
    }

    fn update(&mut self, name: &str, level: i16, allow_downgrade: bool) -> Result<(), String> {
        let update = FeatureUpdate { name, level, allow_downgrade };
        self.commit(|image| controller::update_feature(image, &nodes(&[VOTER]), update))
            .map_err(|it| it.message)
    }

    /// Once the controller has done what it does unasked.
    fn levels(&mut self) -> [i16; 3] {
        self.commit(|image| controller::finish_upgrade(image, &nodes(&[VOTER]))).unwrap();
        [
            self.image.features()[VERSION],
            self.image.features().get("transaction.version").copied().unwrap_or(0),
            self.image.group_version(),
        ]
    }
}

#[test]
fn the_levels_rise_once_when_the_last_node_is_upgraded() {
    let mut board = at_level(2);
    board.start(1, |_| {});
    assert_eq!(board.levels(), [2, 0, 0], "a voter has not registered");
    board.start_controller(VOTER + 1, older());
    board.start_controller(VOTER, supported_features());
    assert_eq!(board.levels(), [2, 0, 0], "a controller without a vote reads the records too");
    board.start(2, |it| it.features = older());
    board.start_controller(VOTER + 1, supported_features());
    board.play(Event::Fence(&[2])).unwrap();
    assert_eq!(board.levels(), [2, 0, 0], "a broker that is away may come back");
    let refusal = controller::set_group_configs(&board.image, "g", [("k".into(), "v".into())].into());
    assert_eq!(refusal.unwrap_err().code, ErrorCode::UNSUPPORTED_VERSION);

    board.create(TRANSACTIONS_TOPIC, Layout::Counts { partitions: 1, replication_factor: 1 }).unwrap();
    board.start(2, |_| {});
    assert_eq!(board.levels(), [6, 2, 1]);
    assert_eq!(board.image.topic(TRANSACTIONS_TOPIC).unwrap().configs["cleanup.policy"], "compact");
    assert_eq!(
        board.register(3, |it| it.features = older()).unwrap_err().code,
        ErrorCode::UNSUPPORTED_VERSION
    );
    let late = controller::register_controller(&board.image, NodeId(VOTER + 2), older());
    assert_eq!(late.unwrap_err().code, ErrorCode::UNSUPPORTED_VERSION);

    board.update("transaction.version", 1, true).unwrap();
    board.update("group.version", 0, true).unwrap();
    assert_eq!(board.levels(), [6, 1, 0]);
}

#[test]
fn the_version_follows_the_oldest_node_and_leaves_lowered_features_low() {
    let mut board = at_level(2);
    board.start_controller(VOTER, supported_features());
    board.start(1, |it| _ = it.features.insert(VERSION.into(), 2..=3));
    assert_eq!(board.levels(), [3, 2, 1]);
    board.update("group.version", 0, true).unwrap();
    board.play(Event::Fence(&[1])).unwrap();
    assert_eq!(board.levels(), [3, 2, 0]);
    board.start(1, |_| {});
    assert_eq!(board.levels(), [6, 2, 0]);
}

#[test]
fn a_level_is_finalized_only_when_every_node_supports_it() {
    let mut board = at_level(2);
    board.start(1, |it| it.features = older());
    assert!(board.update(VERSION, 3, false).unwrap_err().contains("controller 100 has not said"));
    board.start_controller(VOTER, older());
    assert!(board.update(VERSION, 3, false).unwrap_err().contains("node 100 supports levels 2 to 2"));
    board.start_controller(VOTER, supported_features());
    board.play(Event::Fence(&[1])).unwrap();
    assert!(board.update(VERSION, 3, false).unwrap_err().contains("node 1 supports"));
    board.play(Event::Unregister(1)).unwrap();
    assert!(board.update("group.version", 1, false).unwrap_err().contains("needs kasen.version 3"));
    board.update(VERSION, 3, false).unwrap();
    assert_eq!(board.image.features()[VERSION], 3);
    assert_eq!(board.levels(), [6, 2, 1]);

    assert!(board.update("share.version", 0, true).unwrap_err().contains("does not have"));
    assert!(board.update("group.version", 0, false).unwrap_err().contains("downgrade"));
    assert!(board.update("transaction.version", 3, false).unwrap_err().contains("levels 0 to 2"));
    assert!(board.update(VERSION, 2, true).unwrap_err().contains("never lowered"));
}

#[test]
fn a_cluster_of_level_1_is_raised_by_its_first_start() {
    let mut board = at_level(1);
    board.commit(|image| controller::found_cluster(image, "other".into(), id(8))).unwrap();
    assert_eq!((board.image.features()[VERSION], board.image.cluster_id()), (2, "old"));
}
