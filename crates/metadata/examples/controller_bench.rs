//! Times the controller alone, on 1,000 brokers and 200,000 partitions: no disk, and no network.
//!
//! Each figure covers deciding, encoding, decoding and applying, which is what the active controller does
//! for a decision. `cargo xtask bench controller` runs it.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use kasen_metadata::controller::{self, IsrChange, Layout, NewTopic, Registration, Upkeep};
use kasen_metadata::{Decision, Image, MetadataRecord, supported_features};
use kasen_wire::{NodeId, Uuid};

const PARTITIONS: i32 = 200_000;
const FAILOVER_TARGET: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Controller {
    image: Image,
    largest_decision: usize,
}

impl Controller {
    fn commit<T>(&mut self, decide: impl FnOnce(&Image) -> Decision<T>) -> T {
        // Readers still hold the last image, so what changes has to be copied.
        let earlier = self.image.clone();
        let (records, answer) = decide(&earlier).expect("the decision is made");
        let bytes = postcard::to_stdvec(&records).expect("records can be encoded");
        self.largest_decision = self.largest_decision.max(bytes.len());
        let records: Vec<MetadataRecord> = postcard::from_bytes(&bytes).expect("records can be decoded");
        records.iter().for_each(|record| self.image.apply(record));
        self.image.log_elections(&earlier);
        answer
    }

    fn start_broker(&mut self, id: NodeId, run: u8) {
        let registration = Registration {
            id,
            incarnation: Uuid([run; 16]),
            directory_id: Uuid::ZERO,
            log_directories: [].into(),
            rack: Some(format!("zone-{}", id.0 % 3)),
            endpoints: [].into(),
            defaults: Default::default(),
            features: supported_features(),
            clean_shutdown_of: None,
        };
        let epoch = self.commit(|image| controller::register_broker(image, registration));
        self.commit(|image| controller::unfence_broker(image, id, epoch));
    }

    fn create_topic(&mut self, number: i32, partitions: i32) {
        let name = &format!("topic-{number}");
        let step = partitions.min(controller::MAX_NEW_PARTITIONS as i32);
        let layout = Layout::Counts { partitions: step, replication_factor: 3 };
        let id = Uuid((i128::from(number) + 1).to_be_bytes());
        let configs = [("min.insync.replicas".into(), "2".into())].into();
        self.commit(|image| controller::create_topic(image, NewTopic { name, id, layout, configs }));
        for total in (2 * step..=partitions).step_by(step as usize) {
            self.commit(|image| controller::add_partitions(image, name, total, None));
        }
    }

    /// Every leader that is missing this follower asks for it back.
    fn rejoin(&mut self, id: NodeId) {
        let epoch_of = |image: &Image, id| image.broker(id).expect("it is registered").epoch;
        let mut proposals = vec![Vec::new(); self.image.brokers().len()];
        for topic in self.image.topics() {
            for (partition, it) in (0..).zip(&topic.partitions).filter(|(_, it)| it.replicas.contains(&id)) {
                proposals[it.leader.0 as usize].push(IsrChange {
                    topic: topic.id,
                    partition,
                    leader_epoch: it.leader_epoch,
                    partition_epoch: it.partition_epoch,
                    isr: it.replicas.clone(),
                    joining: vec![(id, epoch_of(&self.image, id))],
                });
            }
        }
        for (leader, proposals) in (0..).map(NodeId).zip(proposals) {
            for chunk in proposals.chunks(controller::MAX_PARTITION_CHANGES) {
                self.commit(|image| {
                    controller::alter_partitions(image, leader, epoch_of(image, leader), chunk)
                });
            }
        }
    }

    fn led_by(&self, id: NodeId) -> usize {
        self.image.topics().flat_map(|topic| &topic.partitions).filter(|it| it.leader == id).count()
    }

    fn time(&mut self, what: &str, work: impl FnOnce(&mut Controller)) -> Duration {
        self.largest_decision = 0;
        let start = Instant::now();
        work(self);
        let elapsed = start.elapsed();
        let (milliseconds, bytes) = (elapsed.as_secs_f64() * 1000.0, self.largest_decision);
        println!("  {what:<44}{milliseconds:>9.1} ms   largest decision {bytes:>7} bytes");
        elapsed
    }
}

/// Returns how long the failover took.
fn run(brokers: i32, topics: i32) -> Duration {
    println!("{brokers} brokers, {PARTITIONS} partitions of 3 replicas, topics: {topics}");
    let (mut it, victim) = (Controller::default(), NodeId(1));
    it.time("register every broker", |it| (0..brokers).for_each(|id| it.start_broker(NodeId(id), 1)));
    it.time("create every topic", |it| {
        (0..topics).for_each(|number| it.create_topic(number, PARTITIONS / topics))
    });

    let led = it.led_by(victim);
    let failover = it.time(&format!("fail over a broker that leads {led}"), |it| {
        it.commit(|image| controller::fence_brokers(image, &[victim]));
    });
    assert_eq!((it.led_by(victim), it.led_by(NodeId::NONE)), (0, 0), "every partition has another leader");

    it.time("register and unfence it again", |it| it.start_broker(victim, 2));
    it.time("take it back into every ISR", |it| it.rejoin(victim));
    let upkeep = Upkeep { prefer_leaders: true, ..Upkeep::default() };
    it.time(
        "give it its leaderships back",
        |it| while it.commit(|image| controller::upkeep(image, upkeep)) {},
    );
    assert_eq!(it.led_by(victim), led, "it leads what it did");
    failover
}

fn main() -> ExitCode {
    let shapes = [(1000, 2000), (1000, 1), (3, PARTITIONS)];
    let slowest = shapes.map(|(brokers, topics)| run(brokers, topics)).into_iter().max().unwrap_or_default();
    println!("The slowest failover took {slowest:.1?}; the target is under {FAILOVER_TARGET:?}.");
    if slowest < FAILOVER_TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
