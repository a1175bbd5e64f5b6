use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_acl::Filter;
use kasen_env::sim::{Crash, Machine, Operation, SimRandom};
use kasen_metadata::{ConfigResource, Image, MetadataRecord, Quorum, QuorumConfig, QuorumError, controller};
use kasen_wire::access::Permission;
use kasen_wire::{ApiError, ErrorCode, NodeId};
use tokio::time::timeout;

use crate::access::{acl, set_user};
use crate::steps::{Step, apply, create, id};

const JOURNAL: &str = "/data/quorum/quorum.journal";

fn config() -> QuorumConfig {
    QuorumConfig { snapshot_after_bytes: 2000, ..QuorumConfig::new("/data/quorum".into(), NodeId(1), id(77)) }
}

async fn try_start(machine: &Machine, config: QuorumConfig) -> Result<Quorum, QuorumError> {
    let quorum = Quorum::start(machine.env(), config).await?;
    quorum.joined().await.map(|()| quorum)
}

async fn start(machine: &Machine) -> Quorum {
    try_start(machine, config()).await.unwrap()
}

async fn refusal(machine: &Machine, config: QuorumConfig) -> QuorumError {
    try_start(machine, config).await.err().expect("the start is refused")
}

async fn run(quorum: &Quorum, step: Step) -> Result<(), ApiError> {
    quorum.decide(|image| step.decide(image)).await
}

/// A registered broker and the topic `orders`.
async fn cluster(machine: &Machine) -> Quorum {
    let quorum = start(machine).await;
    run(&quorum, Step::Register(1)).await.unwrap();
    run(&quorum, create("orders", 1, 3, 1)).await.unwrap();
    quorum
}

async fn crash(machine: &Machine, quorum: Quorum, crash: Crash) {
    machine.disk.crash(crash);
    quorum.shutdown().await;
    machine.disk.heal();
}

fn journal(machine: &Machine) -> Vec<u8> {
    machine.disk.contents(Path::new(JOURNAL))
}

fn bulky(round: usize) -> Step {
    Step::Configure(ConfigResource::Cluster, round.to_string().repeat(500))
}

#[tokio::test(start_paused = true)]
async fn a_restart_brings_back_the_same_cluster_in_a_new_term() {
    let machine = Machine::new(1);
    let quorum = cluster(&machine).await;
    let (before, status) = (quorum.image(), quorum.status());
    assert_eq!(before.cluster_id().len(), 22);
    assert_eq!(status.leader, Some(NodeId(1)));
    let voters = status.voters.iter().map(|voter| (voter.id, voter.directory_id, voter.log_end));
    assert!(voters.eq([(NodeId(1), id(77), status.committed)]));
    crash(&machine, quorum, Crash::PowerLoss).await;

    let quorum = start(&machine).await;
    assert_eq!(quorum.image().to_records(), before.to_records());
    assert!(quorum.image().index() > before.index());
    assert!(quorum.status().term > status.term);
}

#[tokio::test(start_paused = true)]
async fn each_founding_has_its_own_id_even_under_one_cluster_id() {
    let mut founded = Vec::new();
    for seed in [1, 2] {
        let config = QuorumConfig { cluster_id: Some("ours".into()), ..config() };
        founded.push(try_start(&Machine::new(seed), config).await.unwrap().image());
    }
    assert!(founded.iter().all(|image| image.cluster_id() == "ours"));
    assert_ne!(founded[0].founding_id(), founded[1].founding_id());
}

#[tokio::test(start_paused = true)]
async fn another_nodes_or_clusters_journal_is_refused() {
    let machine = Machine::new(1);
    cluster(&machine).await.shutdown().await;
    let error = refusal(&machine, QuorumConfig { node_id: NodeId(2), ..config() }).await;
    assert!(matches!(error, QuorumError::WrongNode { .. }), "{error}");
    let error = refusal(&machine, QuorumConfig { directory_id: id(78), ..config() }).await;
    assert!(matches!(error, QuorumError::WrongDirectory { .. }), "{error}");
    let error = refusal(&machine, QuorumConfig { cluster_id: Some("theirs".into()), ..config() }).await;
    assert!(matches!(error, QuorumError::WrongCluster { .. }), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_feature_level_from_a_later_version_is_refused() {
    let machine = Machine::new(1);
    let quorum = start(&machine).await;
    let record = MetadataRecord::FeatureFinalized { name: "kasen.version".into(), level: 99 };
    quorum.decide(|_| Ok((vec![record], ()))).await.unwrap();
    quorum.shutdown().await;
    let before = journal(&machine);
    assert!(refusal(&machine, config()).await.to_string().contains("kasen.version 99"));
    assert_eq!(journal(&machine), before);
}

/// Runs random decisions through crashes at random disk operations, starting with the founding. After
/// each, the state must be the acknowledged one, with or without the one decision that was in flight.
async fn run_with_crashes(machine: &Machine, seed: u64) {
    let random = SimRandom::new(seed);
    let mut allowed: Vec<Vec<MetadataRecord>> = Vec::new();
    for round in 0..8 {
        let kind = if random.one_in(3) { Crash::Kill } else { Crash::PowerLoss };
        let crashes = machine.disk.counters().crashes;
        machine.disk.crash_after(random.below(if round % 2 == 0 { 30 } else { 200 }), kind);
        if let Ok(quorum) = try_start(machine, config()).await {
            let recovered = quorum.image().to_records();
            assert!(allowed.is_empty() || allowed.contains(&recovered), "seed {seed}, round {round}");
            allowed = decide_until_refused(&quorum, &random).await;
            quorum.shutdown().await;
        }
        assert_eq!(machine.disk.counters().crashes, crashes + 1, "seed {seed}: only the crash may stop it");
        machine.disk.heal();
    }
    let recovered = start(machine).await.image().to_records();
    assert!(allowed.is_empty() || allowed.contains(&recovered), "seed {seed}");
}

/// Returns the state as acknowledged, and as it would be after the decision that failed.
async fn decide_until_refused(quorum: &Quorum, random: &SimRandom) -> Vec<Vec<MetadataRecord>> {
    loop {
        let acknowledged = quorum.image();
        let Ok((records, ())) = Step::random(random).decide(&acknowledged) else { continue };
        let mut next = Image::clone(&acknowledged);
        apply(&mut next, &records);
        if quorum.decide(|_| Ok((records, ()))).await.is_err() {
            return vec![acknowledged.to_records(), next.to_records()];
        }
        assert_eq!(quorum.image().to_records(), next.to_records());
    }
}

#[tokio::test(start_paused = true)]
async fn no_crash_loses_an_acknowledged_decision() {
    let mut torn_files = 0;
    for seed in 0..10 {
        let machine = Machine::new(seed);
        run_with_crashes(&machine, seed).await;
        torn_files += machine.disk.counters().torn_files;
    }
    assert!(torn_files > 0, "no write was torn, so recovery went untested");
}

#[tokio::test(start_paused = true)]
async fn one_seed_gives_one_journal() {
    let mut journals = Vec::new();
    for _ in 0..2 {
        let machine = Machine::new(3);
        let quorum = cluster(&machine).await;
        for round in 0..30 {
            run(&quorum, bulky(round)).await.unwrap();
        }
        quorum.shutdown().await;
        journals.push((journal(&machine), machine.disk.counters().operations));
    }
    assert!(journals[0] == journals[1]);
}

#[tokio::test(start_paused = true)]
async fn snapshots_keep_the_journal_small_and_remember_unconfirmed_deletions() {
    let machine = Machine::new(1);
    let quorum = cluster(&machine).await;
    run(&quorum, Step::Delete("orders".into())).await.unwrap();
    let first_size = journal(&machine).len();
    for round in 0..200 {
        run(&quorum, bulky(round)).await.unwrap();
    }
    assert!(journal(&machine).len() < first_size + 20_000);
    let before = quorum.image();
    crash(&machine, quorum, Crash::PowerLoss).await;

    let image = start(&machine).await.image();
    assert_eq!(image.to_records(), before.to_records());
    assert_eq!(&*image.deleted_topic(id(1)).unwrap().name, "orders");
}

#[tokio::test(start_paused = true)]
async fn damage_stops_the_start_and_leaves_the_file_alone() {
    let machine = Machine::new(1);
    cluster(&machine).await.shutdown().await;
    let in_last_entry = journal(&machine).windows(6).position(|bytes| bytes == b"orders").unwrap();
    for position in [0, 13, 30, 100, in_last_entry] {
        machine.disk.flip_byte(Path::new(JOURNAL), position as u64);
        let damaged = journal(&machine);
        let error = refusal(&machine, config()).await;
        assert!(matches!(error, QuorumError::Damaged { .. }), "byte {position}: {error}");
        assert!(journal(&machine) == damaged);
        machine.disk.flip_byte(Path::new(JOURNAL), position as u64);
    }
    assert!(start(&machine).await.image().topic("orders").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_failed_sync_is_never_acknowledged_and_stops_the_quorum() {
    let machine = Machine::new(1);
    let quorum = cluster(&machine).await;
    machine.disk.fail_next(Operation::Sync, "");
    assert!(run(&quorum, create("doubtful", 2, 1, 1)).await.unwrap_err().code.is_retriable());
    assert!(matches!(quorum.failed().await, QuorumError::Disk { .. }));
    assert!(run(&quorum, create("later", 3, 1, 1)).await.is_err());
    assert!(quorum.image().topic("doubtful").is_none());
    assert_eq!(quorum.status().leader, None);

    // The page cache still shows the entry. Whatever the next run believes must reach the disk.
    crash(&machine, quorum, Crash::Kill).await;
    let quorum = start(&machine).await;
    let believed = quorum.image().to_records();
    crash(&machine, quorum, Crash::PowerLoss).await;
    assert_eq!(start(&machine).await.image().to_records(), believed);
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_refuses_grants_but_lets_access_be_taken_away() {
    let machine = Machine::new(1);
    let quorum = cluster(&machine).await;
    let create = async |name: &str, permission| {
        quorum.decide(|image| controller::create_acl(image, acl(name, permission))).await
    };
    create("orders", Permission::Allow).await.unwrap();
    quorum.decide(|image| set_user(image, "alice", Some(1))).await.unwrap();
    machine.disk.fill();
    for number in 0.. {
        if let Err(error) = create(&format!("topic-{number}"), Permission::Allow).await {
            assert_eq!(error.code, ErrorCode::KAFKA_STORAGE_ERROR);
            break;
        }
    }
    create("a name that is longer than those which no longer fit", Permission::Deny).await.unwrap();
    let grants = Filter { permission: Some(Permission::Allow), ..Filter::default() };
    quorum.decide(|image| controller::delete_acls(image, [&grants])).await.unwrap();
    for password in [Some(2), None] {
        quorum.decide(|image| set_user(image, "alice", password)).await.unwrap();
    }
    let before = quorum.image();
    assert_eq!(before.acls().iter().len(), 1);
    crash(&machine, quorum, Crash::PowerLoss).await;
    assert_eq!(start(&machine).await.image().to_records(), before.to_records());
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_refuses_growth_but_allows_deleting_and_restarting() {
    let machine = Machine::new(1);
    let quorum = cluster(&machine).await;
    machine.disk.fill();
    let mut created = 0;
    let error = loop {
        match run(&quorum, create(&format!("topic-{created}"), 10 + created, 200, 1)).await {
            Ok(()) => created += 1,
            Err(error) => break error,
        }
    };
    assert_eq!(error.code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert!(error.code.is_retriable());
    for number in 0..created {
        run(&quorum, Step::Delete(format!("topic-{number}"))).await.unwrap();
        run(&quorum, Step::Confirm(1)).await.unwrap();
    }
    run(&quorum, Step::ConfigureTopic("orders".into(), "1".into())).await.unwrap();
    quorum.shutdown().await;

    let quorum = start(&machine).await;
    run(&quorum, Step::Register(1)).await.unwrap();
    // Even the reserve is never used to its last byte, which Raft itself may need.
    for round in 0.. {
        if let Err(error) = run(&quorum, bulky(round)).await {
            assert_eq!(error.code, ErrorCode::KAFKA_STORAGE_ERROR);
            break;
        }
    }
    assert!(timeout(Duration::from_secs(60), quorum.failed()).await.is_err());

    machine.disk.heal();
    run(&quorum, create("after", 2, 200, 1)).await.unwrap();
    let before = quorum.image().to_records();
    crash(&machine, quorum, Crash::PowerLoss).await;
    assert_eq!(start(&machine).await.image().to_records(), before);
}

#[tokio::test(start_paused = true)]
async fn decisions_take_turns_even_when_callers_give_up() {
    let machine = Machine::new(1);
    let quorum = start(&machine).await;
    machine.set_max_job_delay(Duration::from_millis(20));
    let allocate = |patience| {
        let quorum = &quorum;
        async move {
            let mut seen = None;
            let decision = quorum.decide(|image| {
                seen = Some(image.next_producer_id().0);
                controller::allocate_producer_ids(image, &[].into())
            });
            let finished = timeout(Duration::from_millis(patience), decision).await.is_ok();
            seen.map(|start| (start, finished))
        }
    };
    let decided: Vec<_> =
        join_all((0..40).map(|caller| allocate(caller * 10))).await.into_iter().flatten().collect();
    assert!(decided.iter().any(|(_, finished)| !finished), "nobody gave up midway");
    assert!(
        decided.iter().map(|(start, _)| *start).eq((0..).step_by(1000).take(decided.len())),
        "{decided:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_oversized_decision_is_refused() {
    let quorum = start(&Machine::new(1)).await;
    let huge = Step::Configure(ConfigResource::Cluster, "x".repeat(8 << 20));
    assert_eq!(run(&quorum, huge).await.unwrap_err().code, ErrorCode::POLICY_VIOLATION);
}

#[tokio::test(start_paused = true)]
async fn starting_takes_few_syncs_and_idling_takes_nothing() {
    let machine = Machine::new(1);
    let quorum = start(&machine).await;
    let started = machine.disk.counters();
    assert!(started.syncs <= 6, "{} syncs", started.syncs);

    tokio::time::sleep(Duration::from_secs(1)).await;
    let metrics = tokio::runtime::Handle::current().metrics();
    let parks = metrics.worker_park_count(0);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(metrics.worker_park_count(0) - parks < 10, "the idle quorum keeps waking");
    assert_eq!(machine.disk.counters().operations, started.operations);

    quorum.shutdown().await;
    assert!(timeout(Duration::from_secs(60), quorum.failed()).await.is_err(), "a shutdown is not a failure");
    assert_eq!(run(&quorum, Step::Register(1)).await.unwrap_err().code, ErrorCode::NOT_CONTROLLER);
}

fn with_journal_of_format_1(seed: u64) -> Machine {
    let machine = Machine::new(seed);
    let fs = machine.disk.fs();
    fs.create_dir_durably(&config().dir).unwrap();
    fs.replace(Path::new(JOURNAL), include_bytes!("format-1.journal")).unwrap();
    machine
}

/// The file holds every kind of record, both in a snapshot and in entries. openraft's types are part of the
/// format, so this also catches an upgrade that changes them.
#[tokio::test(start_paused = true)]
async fn a_journal_of_format_1_stays_readable() {
    let machine = with_journal_of_format_1(1);
    // First as it is, and then as it was rewritten.
    for _ in 0..2 {
        let quorum = start(&machine).await;
        let image = quorum.image();
        assert_eq!(image.cluster_id(), "stored");
        assert_eq!(image.founding_id().to_string(), "fRitXACqTIa-_S9CC8-vhw");
        for (name, number, leader_epoch) in [("a", 1, 6), ("b", 3, 5)] {
            let topic = image.topic(name).unwrap();
            assert_eq!((topic.id, topic.configs["key"].as_str()), (id(number), name));
            let partitions = topic.partitions.iter().map(|it| (it.leader, it.leader_epoch.0, it.isr.clone()));
            assert_eq!(Vec::from_iter(partitions), vec![(NodeId(1), leader_epoch, vec![NodeId(1)]); 2]);
        }
        assert!(image.deleted_topics().map(|topic| topic.id).eq([id(4)]));
        assert_eq!(image.broker(NodeId(1)).unwrap().log_directories, [(id(1), "/data".into())].into());
        assert_eq!(image.broker_configs(NodeId(1))["key"], "b");
        assert_eq!(image.default_broker_configs()["key"], "b");
        assert_eq!((image.topics().len(), image.next_producer_id().0), (2, 2000));
        assert_eq!(image.features()["kasen.version"], 2);
        assert!(journal(&machine).starts_with(b"KASENQRM\0\0\0\x02"));
        crash(&machine, quorum, Crash::PowerLoss).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_crash_while_a_journal_of_format_1_is_rewritten_loses_it() {
    for operations in 0..16 {
        let machine = with_journal_of_format_1(operations);
        machine.disk.crash_after(operations, Crash::PowerLoss);
        refusal(&machine, config()).await;
        machine.disk.heal();
        assert_eq!(start(&machine).await.image().topics().len(), 2, "after {operations} operations");
    }
}

#[tokio::test(start_paused = true)]
async fn a_founding_that_was_killed_at_any_point_is_made_durable_by_the_next() {
    for (operations, seed) in (0..12).flat_map(|operations| (0..4).map(move |seed| (operations, seed))) {
        let machine = Machine::new(seed);
        machine.disk.crash_after(operations, Crash::Kill);
        refusal(&machine, config()).await;
        let quorum = start(&machine).await;
        let founded = quorum.image().founding_id();
        crash(&machine, quorum, Crash::PowerLoss).await;
        assert_eq!(start(&machine).await.image().founding_id(), founded, "killed after {operations}");
    }
}
