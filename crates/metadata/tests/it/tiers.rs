//! The pointer to a partition's part in the bucket: who may move it, and which way.

use kasen_metadata::controller::{self, TierChange, TierStep};
use kasen_metadata::{ConfigResource, Image, Tiered};
use kasen_wire::{ErrorCode, LeaderEpoch, Offset};

use crate::board::{Board, Event};
use crate::features::at_level;
use crate::steps::apply;

const ENABLE: &str = "remote.storage.enable";

impl Board {
    fn tiering() -> Board {
        let mut board = Board::new(&[1, 2, 3]);
        board.play(Event::SetOnTopic(ENABLE, "true")).unwrap();
        board.step(TierStep::Start(Offset(0)));
        board
    }

    /// Revisions are made from the log's index.
    fn end_entry(&mut self) {
        self.image.set_index(self.image.index() + 1);
    }

    fn tiered(&self) -> Option<Tiered> {
        self.image.tiered(self.topic_id(), 0).map(|tiered| Tiered::clone(tiered))
    }

    fn step_in(&mut self, leader_epoch: LeaderEpoch, step: TierStep) -> Option<Tiered> {
        let change = TierChange { topic: self.topic_id(), partition: 0, leader_epoch, step };
        self.commit(|image| controller::change_tier(image, &change)).unwrap();
        self.end_entry();
        self.tiered()
    }

    fn step(&mut self, step: TierStep) -> Option<Tiered> {
        self.step_in(self.partition().leader_epoch, step)
    }

    fn clear(&self, revision: u64) -> TierStep {
        TierStep::Clear { revision, partition_epoch: self.partition().partition_epoch }
    }

    fn upload(&self, end: i64) -> TierStep {
        let manifest = Some(format!("until-{end}").into());
        TierStep::Replace(Tiered { end: Offset(end), manifest, ..self.tiered().unwrap() })
    }
}

#[test]
fn a_deposed_leader_changes_nothing() {
    let mut board = Board::tiering();
    let (epoch, upload, before) = (board.partition().leader_epoch, board.upload(10), board.tiered());
    board.play(Event::Fence(&[1])).unwrap();
    assert_eq!(board.step_in(epoch, upload.clone()), before);
    assert_eq!(board.step_in(epoch, TierStep::Start(Offset(5))), before);
    assert_eq!(board.step(upload).unwrap().end, Offset(10));
}

#[test]
fn a_delayed_copy_of_a_change_does_not_undo_a_later_one() {
    let mut board = Board::tiering();
    let first = board.upload(10);
    board.step(first.clone());
    let latest = board.step(board.upload(20));
    assert_eq!(board.step(first), latest);
}

#[test]
fn an_upload_that_began_before_a_deletion_does_not_lower_the_start() {
    let mut board = Board::tiering();
    let upload = board.upload(10);
    board.step(TierStep::Start(Offset(7)));
    board.step(TierStep::Start(Offset(3)));
    let tiered = board.step(upload).unwrap();
    assert_eq!((tiered.start, tiered.end), (Offset(7), Offset(10)));
}

#[test]
fn the_bucket_is_cleared_only_by_a_step_decided_since_tiering_was_turned_off() {
    let mut board = Board::tiering();
    let revision = board.step(board.upload(10)).unwrap().revision;
    let revision = board.step(board.clear(revision)).filter(Tiered::has_records).unwrap().revision;

    board.play(Event::SetOnTopic(ENABLE, "false")).unwrap();
    board.end_entry();
    let current = board.step(board.clear(revision)).unwrap();
    assert!(current.has_records(), "a delayed copy");
    assert_eq!(board.step(TierStep::Close { revision: current.revision }).as_ref(), Some(&current));
    let outdated = TierStep::Clear {
        revision: current.revision,
        partition_epoch: board.partition().partition_epoch - 1,
    };
    assert_eq!(board.step(outdated).as_ref(), Some(&current), "decided for other replicas");
    let cleared = board.step(board.clear(current.revision)).unwrap();
    assert_eq!((cleared.has_records(), &cleared.manifest), (false, &None));
    assert_eq!(board.step(TierStep::Close { revision: cleared.revision }), None);
    assert_eq!(board.step(TierStep::Start(Offset(0))), None, "the topic no longer asks for it");
}

#[test]
fn a_deleted_topic_is_remembered_until_its_objects_are_gone() {
    let mut board = Board::tiering();
    let topic = board.topic_id();
    board.commit(|image| controller::delete_topic(image, topic)).unwrap();
    assert_eq!(Vec::from_iter(board.image.doomed_topics()), [topic]);
    assert_eq!(board.image.tiered_partitions().count(), 0);
    assert!(!board.image.is_being_purged(topic));
    assert!(board.commit(|image| controller::begin_purge(image, topic)).unwrap());
    let mut restored = Image::default();
    apply(&mut restored, &board.image.to_records());
    assert!(restored.is_being_purged(topic));

    board.commit(|image| controller::confirm_purge(image, topic)).unwrap();
    assert_eq!(board.image.doomed_topics().count(), 0);
    assert!(!board.commit(|image| controller::begin_purge(image, topic)).unwrap());
}

#[test]
fn tiering_waits_for_every_node_to_be_upgraded() {
    let configs = [(ENABLE.to_owned(), "true".to_owned())].into();
    let topic = ConfigResource::Topic(crate::steps::id(1));
    let refusal = at_level(4).commit(|image| controller::set_configs(image, topic, configs)).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::UNSUPPORTED_VERSION);
}
