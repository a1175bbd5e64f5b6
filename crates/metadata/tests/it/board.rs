//! An image with one partition to watch, and the things that can happen to it.

use kasen_metadata::controller::{
    self, ElectionType, IsrChange, Layout, NewTopic, Reassignment, Registration, ReplicaReport, ReplicaState,
    Upkeep,
};
use kasen_metadata::{BrokerEpoch, ConfigResource, Decision, Image, LogPosition, Partition};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, Offset, TopicId, Uuid};

use crate::steps::{apply, id, nodes, registration};

pub const TOPIC: &str = "orders";
pub const MIN_ISR: &str = "min.insync.replicas";
pub const UNCLEAN: &str = "unclean.leader.election.enable";

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Fence(&'static [i32]),
    Unfence(i32),
    ShutDown(i32),
    Unregister(i32),
    /// The broker registers again and is unfenced: after a clean shutdown, a crash, or on a new disk.
    Restart(i32),
    Crash(i32),
    Wipe(i32),
    /// The leader asks for this ISR.
    Isr(&'static [i32]),
    Report(i32, ReplicaState),
    SetOnTopic(&'static str, &'static str),
    SetOnBroker(i32, &'static str, &'static str),
    SetOnCluster(&'static str, &'static str),
    Elect(ElectionType),
    Reassign(&'static [i32]),
    Cancel,
    Tend(Upkeep),
    Recover,
}

pub const fn holds(epoch: i32, end: i64) -> ReplicaState {
    ReplicaState::Holds(LogPosition { epoch: LeaderEpoch(epoch), end: Offset(end) })
}

#[derive(Default)]
pub struct Board {
    pub image: Image,
}

impl Board {
    /// Brokers 1 to 5, and `TOPIC` on `replicas` with a minimum of two where it has as many.
    pub fn new(replicas: &[i32]) -> Board {
        let mut board = Board::default();
        board.commit(|image| controller::found_cluster(image, "board".into(), id(9))).unwrap();
        (1..=5).for_each(|node| board.start(node, |_| {}));
        board.play(Event::SetOnCluster(MIN_ISR, "2")).unwrap();
        board.create(TOPIC, Layout::Assigned(vec![(0, nodes(replicas))])).unwrap();
        board
    }

    pub fn commit<T>(&mut self, decide: impl FnOnce(&Image) -> Decision<T>) -> Result<T, ApiError> {
        let (records, answer) = decide(&self.image)?;
        apply(&mut self.image, &records);
        Ok(answer)
    }

    pub fn create(&mut self, name: &str, layout: Layout) -> Result<(), ApiError> {
        let topic =
            NewTopic { name, id: id(self.image.topics().len() as u64 + 1), layout, configs: [].into() };
        self.commit(|image| controller::create_topic(image, topic)).map(drop)
    }

    pub fn register(
        &mut self,
        node: i32,
        adjust: impl FnOnce(&mut Registration),
    ) -> Result<BrokerEpoch, ApiError> {
        let mut registration = registration(&self.image, node);
        adjust(&mut registration);
        self.commit(|image| controller::register_broker(image, registration))
    }

    pub fn start(&mut self, node: i32, adjust: impl FnOnce(&mut Registration)) {
        self.register(node, adjust).unwrap();
        self.play(Event::Unfence(node)).unwrap();
    }

    pub fn epoch(&self, node: i32) -> BrokerEpoch {
        self.image.broker(NodeId(node)).unwrap().epoch
    }

    pub fn topic_id(&self) -> TopicId {
        self.image.topic(TOPIC).unwrap().id
    }

    pub fn partition(&self) -> &Partition {
        &self.image.topic(TOPIC).unwrap().partitions[0]
    }

    /// With every epoch current.
    pub fn proposal(&self, isr: &[i32]) -> IsrChange {
        let Partition { leader_epoch, partition_epoch, .. } = *self.partition();
        let joining = isr.iter().map(|&node| (NodeId(node), self.epoch(node))).collect();
        IsrChange {
            topic: self.topic_id(),
            partition: 0,
            leader_epoch,
            partition_epoch,
            isr: nodes(isr),
            joining,
        }
    }

    pub fn propose(&mut self, proposal: IsrChange) -> Result<(), ApiError> {
        let leader = self.partition().leader;
        let epoch = self.epoch(leader.0);
        self.commit(|image| controller::alter_partitions(image, leader, epoch, &[proposal]))
    }

    pub fn report(
        &mut self,
        node: i32,
        leader_epoch: LeaderEpoch,
        state: ReplicaState,
    ) -> Result<(), ApiError> {
        let report = ReplicaReport { topic: self.topic_id(), partition: 0, leader_epoch, state };
        let epoch = self.epoch(node);
        self.commit(|image| controller::report_replicas(image, NodeId(node), epoch, &[report]))
    }

    pub fn play(&mut self, event: Event) -> Result<(), ApiError> {
        let epoch = |node| self.image.broker(NodeId(node)).map_or(BrokerEpoch(-1), |broker| broker.epoch);
        match event {
            Event::Fence(ids) => self.commit(|image| controller::fence_brokers(image, &nodes(ids)))?,
            Event::Unfence(node) => {
                let epoch = epoch(node);
                self.commit(|image| controller::unfence_broker(image, NodeId(node), epoch))?;
            }
            Event::ShutDown(node) => {
                let epoch = epoch(node);
                self.commit(|image| controller::shut_down_broker(image, NodeId(node), epoch))?;
            }
            Event::Unregister(node) => {
                self.commit(|image| controller::unregister_broker(image, NodeId(node)))?
            }
            Event::Restart(node) => {
                let last = epoch(node);
                self.start(node, |it| it.clean_shutdown_of = Some(last));
            }
            Event::Crash(node) => self.start(node, |_| {}),
            Event::Wipe(node) => self.start(node, replace_disk),
            Event::Isr(isr) => self.propose(self.proposal(isr))?,
            Event::Report(node, state) => self.report(node, self.partition().leader_epoch, state)?,
            Event::SetOnTopic(key, value) => self.set(ConfigResource::Topic(self.topic_id()), key, value)?,
            Event::SetOnBroker(node, key, value) => {
                self.set(ConfigResource::Broker(NodeId(node)), key, value)?
            }
            Event::SetOnCluster(key, value) => self.set(ConfigResource::Cluster, key, value)?,
            Event::Elect(kind) => {
                self.commit(|image| controller::elect_leaders(image, kind, &[(TOPIC, 0)]))?.remove(0)?;
            }
            Event::Reassign(target) => self.reassign(Some(nodes(target)))?,
            Event::Cancel => self.reassign(None)?,
            Event::Tend(upkeep) => while self.commit(|image| controller::upkeep(image, upkeep))? {},
            Event::Recover => self.commit(controller::recover)?,
        }
        Ok(())
    }

    fn set(&mut self, resource: ConfigResource, key: &str, value: &str) -> Result<(), ApiError> {
        let mut configs = self.image.configs(resource).unwrap().clone();
        configs.insert(key.into(), value.into());
        self.commit(|image| controller::set_configs(image, resource, configs))
    }

    pub fn reassign(&mut self, target: Option<Vec<NodeId>>) -> Result<(), ApiError> {
        let reassignment = Reassignment { topic: TOPIC, partition: 0, target };
        self.commit(|image| controller::reassign(image, &[reassignment], true))?.remove(0)
    }

    /// Such as `2 InSync; isr 2 3; elr 1`. Empty lists are left out, and replicas are shown on request.
    pub fn summary(&self, with_replicas: bool) -> String {
        let it = self.partition();
        let candidates = it.candidates.iter().map(|candidate| candidate.node).collect();
        let replicas = if with_replicas { &it.replicas } else { &Vec::new() };
        let lists = [
            ("replicas", replicas),
            ("isr", &it.isr),
            ("elr", &it.elr),
            ("candidates", &candidates),
            ("offline", &it.offline),
            ("adding", &it.adding),
            ("removing", &it.removing),
            ("retired", &it.retired),
        ];
        let mut text =
            if it.has_leader() { format!("{} {:?}", it.leader, it.election) } else { "none".into() };
        for (name, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let mut ids = Vec::from_iter(ids.iter().map(ToString::to_string));
            if name != "replicas" {
                ids.sort();
            }
            text += &format!("; {name} {}", ids.join(" "));
        }
        text
    }
}

pub fn replace_disk(registration: &mut Registration) {
    let last = registration.log_directories.keys().next().unwrap();
    registration.log_directories =
        [(Uuid((u128::from_be_bytes(last.0) + 1).to_be_bytes()), "/data".into())].into();
}

/// Plays the events on a partition of brokers 1, 2 and 3. Gives the summary, or the first refusal.
pub fn outcome(events: &[Event], with_replicas: bool) -> Result<String, ErrorCode> {
    let mut board = Board::new(&[1, 2, 3]);
    events.iter().try_for_each(|&event| board.play(event)).map_err(|error| error.code)?;
    Ok(board.summary(with_replicas))
}
