//! Requests as data, so that one history can be run on a bare image and through the quorum.

use kasen_env::sim::SimRandom;
use kasen_metadata::controller::{self, Layout, NewTopic, Registration};
use kasen_metadata::{ConfigResource, Configs, Decision, Image, MetadataRecord, supported_features};
use kasen_wire::{ApiError, LeaderEpoch, NodeId, TopicId, Uuid};

#[derive(Clone, Debug)]
pub enum Step {
    /// Registers a new run of this broker, and unfences it.
    Register(i32),
    Fence(i32),
    Create(String, TopicId, Layout),
    Grow(String, i32, Option<Vec<Vec<NodeId>>>),
    Delete(String),
    /// This broker has removed the logs of every deleted topic.
    Confirm(i32),
    ConfigureTopic(String, String),
    Configure(ConfigResource, String),
    ConfigureGroup(String, String),
    ChooseTransactionReplicas(i32, Option<i16>),
    AllocateProducerIds,
    RaiseEpochs(String, i32),
}

pub fn id(number: u64) -> Uuid {
    Uuid(u128::from(number).to_be_bytes())
}

pub fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

/// Of a new run with the same disks, after a crash.
pub fn registration(image: &Image, node: i32) -> Registration {
    let earlier = image.broker(NodeId(node));
    Registration {
        id: NodeId(node),
        incarnation: id(earlier.map_or(0, |broker| broker.epoch.0.cast_unsigned()) + 1),
        directory_id: earlier.map_or(id(1), |broker| broker.directory_id),
        log_directories: earlier.map_or([(id(1), "/data".into())].into(), |it| it.log_directories.clone()),
        rack: None,
        endpoints: [].into(),
        defaults: Default::default(),
        features: supported_features()
            .into_iter()
            .chain([(kasen_metadata::HAS_STORE.into(), 1..=1)])
            .collect(),
        clean_shutdown_of: None,
    }
}

pub fn create(name: &str, number: u64, partitions: i32, replication_factor: i16) -> Step {
    Step::Create(name.into(), id(number), Layout::Counts { partitions, replication_factor })
}

impl Step {
    pub fn random(random: &SimRandom) -> Step {
        let name = ["a", "b", "c.d", "c_d", "e"][random.below(5) as usize].to_owned();
        let small = random.below(3) as i32 + 1;
        let value = "7".repeat(random.below(900) as usize);
        match random.below(15) {
            0 => Step::Register(small),
            1..=3 => create(&name, random.below(u64::MAX), small, random.below(2) as i16 + 1),
            4 => Step::Grow(name, small + 2, None),
            5 => Step::Delete(name),
            6 => Step::Confirm(small),
            7 => Step::ConfigureTopic(name, value),
            8 => Step::Configure(ConfigResource::Broker(NodeId(small)), value),
            9 => Step::Configure(ConfigResource::Cluster, value),
            10 => Step::RaiseEpochs(name, small),
            11 => Step::Fence(small),
            12 => Step::ConfigureGroup(name, value),
            13 => Step::ChooseTransactionReplicas(small, Some(random.below(3) as i16).filter(|&it| it > 0)),
            _ => Step::AllocateProducerIds,
        }
    }

    pub fn decide(self, image: &Image) -> Decision<()> {
        fn records<T>(decision: Decision<T>) -> Decision<()> {
            decision.map(|(records, _)| (records, ()))
        }
        let id_of = |name: &str| image.topic(name).map_or(Uuid::ZERO, |topic| topic.id);
        let configure =
            |resource, value| controller::set_configs(image, resource, [("key".into(), value)].into());
        match self {
            Step::Register(node) => {
                let (mut all, epoch) = controller::register_broker(image, registration(image, node))?;
                let mut registered = image.clone();
                apply(&mut registered, &all);
                all.extend(controller::unfence_broker(&registered, NodeId(node), epoch)?.0);
                Ok((all, ()))
            }
            Step::Fence(node) => controller::fence_brokers(image, &[NodeId(node)]),
            Step::Create(name, id, layout) => records(controller::create_topic(
                image,
                NewTopic { name: &name, id, layout, configs: Configs::new() },
            )),
            Step::Grow(name, total, brokers) => {
                records(controller::add_partitions(image, &name, total, brokers.as_deref()))
            }
            Step::Delete(name) => records(controller::delete_topic(image, id_of(&name))),
            Step::Confirm(node) => {
                let deleted: Vec<_> = image.deleted_topics().map(|topic| topic.id).collect();
                controller::confirm_removal(image, NodeId(node), &deleted)
            }
            Step::ConfigureTopic(name, value) => configure(ConfigResource::Topic(id_of(&name)), value),
            Step::Configure(resource, value) => configure(resource, value),
            Step::ConfigureGroup(name, value) => {
                controller::set_group_configs(image, &name, [("key".into(), value)].into())
            }
            Step::ChooseTransactionReplicas(node, factor) => {
                controller::choose_transaction_replicas(image, NodeId(node), factor)
            }
            Step::RaiseEpochs(name, least) => {
                controller::raise_leader_epochs(image, &[(id_of(&name), LeaderEpoch(least))].into())
            }
            Step::AllocateProducerIds => records(controller::allocate_producer_ids(image, &[].into())),
        }
    }

    pub fn run(self, image: &mut Image) -> Result<(), ApiError> {
        let (records, ()) = self.decide(image)?;
        apply(image, &records);
        Ok(())
    }
}

pub fn apply(image: &mut Image, records: &[MetadataRecord]) {
    records.iter().for_each(|record| image.apply(record));
}
