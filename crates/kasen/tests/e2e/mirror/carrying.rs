//! What comes along with the records.

use kasen_client::{ConfigChange, Consumer, ConsumerConfig, Resource};
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::{OffsetCommitRequest, OffsetFetchRequest};

use super::*;
use crate::client::Patience;

fn setting(cluster: &Cluster, topic: &str, key: &str) -> Option<String> {
    let all =
        with_admin(cluster, async |admin| admin.describe_config(&Resource::Topic(topic.into())).await.ok())?;
    all.into_iter().find(|it| it.key == key)?.value
}

/// Until a whole round has begun and ended.
fn let_the_steward_pass(here: &Cluster, source: &Cluster, witness: &str) {
    for offset in [0, 1] {
        commit(source, witness, offset);
        eventually("the witness is carried", || committed(here, witness) == Some(offset));
    }
}

#[test]
fn new_topics_partitions_and_settings_follow_as_far_as_the_pattern_goes() {
    let source = Cluster::builder().combined(&[1]).set("log.retention.hours", "999").start();
    let here = site(1);
    source.create_topic(
        TOPIC,
        &[&[1]],
        &[("segment.ms", "123456"), ("unclean.leader.election.enable", "true")],
    );
    source.create_topic("other", &[&[1]], &[]);
    let created = run(&here, &format!("create dr {} ord.*", of(&source)));
    assert_eq!(created["topics"], json!([TOPIC]));
    assert_mentions(&created["not_carried"].to_string(), &["unclean.leader.election.enable of topic orders"]);
    assert_eq!(setting(&here, TOPIC, "retention.ms").unwrap(), (999 * 3_600_000_u64).to_string());
    assert_eq!(setting(&here, TOPIC, "segment.ms").unwrap(), "123456");

    source.create_topic("orders-2", &[&[1]], COMPACTED);
    with_admin(&source, async |admin| {
        admin.add_partitions(TOPIC, 3).await.unwrap();
        let changes = [ConfigChange::delete("segment.ms"), ConfigChange::set("retention.ms", "-1")];
        admin.alter_config(&Resource::Topic(TOPIC.into()), &changes).await.unwrap();
    });
    source.produce(TOPIC, 2, &["new"]);
    await_copy(&here, &source, TOPIC, 2);
    eventually("the settings follow", || setting(&here, TOPIC, "retention.ms").unwrap() == "-1");
    assert_eq!(setting(&here, TOPIC, "segment.ms").unwrap(), "604800000");
    eventually("the topic follows", || {
        setting(&here, "orders-2", "cleanup.policy").as_deref() == Some("compact")
    });
    assert!(here.connect().partition("other", 0).is_none());

    run(&here, "alter dr --topics other");
    eventually("the other is added", || here.connect().partition("other", 0).is_some());
    source.produce(TOPIC, 0, &["still"]);
    await_copy(&here, &source, TOPIC, 0);
}

#[test]
fn offsets_come_with_their_metadata_without_their_epochs_and_never_past_the_copy() {
    let (source, mut here) = sites();
    (0..3).for_each(|_| _ = source.produce(TOPIC, 0, &["a", "b"]));
    commit(&source, "billing", 0);
    let partitions = vec![OffsetCommitRequestPartition {
        committed_offset: 5,
        committed_leader_epoch: 7,
        committed_metadata: Some("note".into()),
        ..Default::default()
    }];
    let topics = vec![OffsetCommitRequestTopic { name: TOPIC.into(), partitions, ..Default::default() }];
    source.call(8, &OffsetCommitRequest { group_id: "billing".into(), topics, ..Default::default() });
    assert_eq!(committed(&source, "billing"), Some(5));

    // It gets one batch, and then waits for over a minute.
    run(&here, &format!("create dr {} .* --throttle 1", of(&source)));
    eventually("it is at the copy's end", || committed(&here, "billing") == Some(2));
    here.kill(1);
    here.restart(1);
    run(&here, "alter dr --throttle 0");
    eventually("it is the source's", || committed(&here, "billing") == Some(5));
    let fetched =
        here.call(7, &OffsetFetchRequest { group_id: "billing".into(), topics: None, ..Default::default() });
    let offset = &fetched.topics[0].partitions[0];
    assert_eq!((offset.committed_leader_epoch, offset.metadata.as_deref()), (-1, Some("note")));

    commit(&source, "billing", 1);
    eventually("a reset follows too", || committed(&here, "billing") == Some(1));
}

#[test]
fn a_group_that_has_members_here_or_has_committed_here_keeps_its_offsets() {
    let (source, mut here) = sites();
    source.produce(TOPIC, 0, &["a", "b", "c", "d"]);
    for group in ["joined", "committed"] {
        commit(&source, group, 1);
    }
    mirror(&here, &source);
    eventually("both are carried", || ["joined", "committed"].map(|it| committed(&here, it)) == [Some(1); 2]);

    commit(&here, "committed", 2);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let member = runtime.block_on(async {
        let mut config = ConsumerConfig::default();
        (config.group_id, config.auto_commit) = (Some("joined".into()), false);
        let mut member =
            Consumer::new(&Client::new(ClientConfig::new(&here.bootstrap())).unwrap(), config).unwrap();
        member.subscribe([TOPIC]).unwrap();
        let (patience, mut records) = (Patience::new(), Vec::new());
        while records.is_empty() {
            patience.check("the member reads");
            records = member.poll(std::time::Duration::from_secs(1)).await.unwrap();
        }
        assert_eq!(records[0].offset, Offset(1));
        member
    });
    for group in ["joined", "committed"] {
        commit(&source, group, 4);
    }
    let_the_steward_pass(&here, &source, "first");
    assert_eq!(["joined", "committed"].map(|it| committed(&here, it)), [Some(1), Some(2)]);
    await_note(&here, "dr", &["\"joined\" is in use here"]);

    runtime.block_on(member.close()).unwrap();
    here.kill(1);
    here.restart(1);
    let_the_steward_pass(&here, &source, "second");
    assert_eq!(["joined", "committed"].map(|it| committed(&here, it)), [Some(4), Some(2)]);
}

#[test]
fn schemas_keep_their_ids_and_the_registry_takes_changes_only_after_the_promotion() {
    let (source, here) = sites();
    let register = |cluster: &Cluster, subject: &str, kind: &str| {
        post(&format!("/subjects/{subject}/versions"), json!({ "schema": format!("\"{kind}\"") }))
            .on(&cluster[1])
    };
    register(&source, "first", "int");
    mirror(&here, &source);
    assert_eq!(register(&source, "orders-value", "long").json()["id"], 2);
    eventually("it is served here", || get("/schemas/ids/2").on(&here[1]).json()["schema"] == "\"long\"");
    assert_mentions(&register(&here, "early", "float").body, &["read-only", "mirror 'dr'"]);

    run(&here, "promote dr --topics orders --quiet-ms 0");
    assert_mentions(&register(&here, "early", "float").body, &["read-only"]);
    run(&here, "promote dr --quiet-ms 0");
    assert_eq!(register(&here, "late", "string").json()["id"], 3);

    // The source gives the same id to another schema, and loses that on the way back.
    assert_eq!(register(&source, "stray", "bytes").json()["id"], 3);
    run(&source, &format!("reverse back {} .* --truncate", of(&here)));
    eventually("it has the new one", || {
        get("/schemas/ids/3").on(&source[1]).json()["schema"] == "\"string\""
    });
    assert_eq!(get("/subjects").on(&source[1]).json(), json!(["first", "late", "orders-value"]));

    let third = site(1);
    register(&third, "own", "double");
    assert_mentions(
        &mirror(&third, &source)["not_carried"].to_string(),
        &["Schemas are not carried", "schema copy"],
    );
    assert_eq!(get("/subjects").on(&third[1]).json(), json!(["own"]));
}

#[test]
fn groups_and_schemas_can_be_left_behind() {
    let (source, here) = sites();
    source.produce(TOPIC, 0, &["a"]);
    commit(&source, "billing", 1);
    post("/subjects/first/versions", json!({ "schema": "\"int\"" })).on(&source[1]);
    run(&here, &format!("create dr {} .* --no-groups --no-schemas", of(&source)));
    assert_eq!(run(&here, "promote dr --quiet-ms 0")["topics"], json!([TOPIC]));
    assert_eq!((committed(&here, "billing"), get("/subjects").on(&here[1]).json()), (None, json!([])));
}

#[test]
fn two_clusters_that_mirror_each_other_send_nothing_back() {
    let (east, west) = sites();
    west.create_topic("returns", &[&[1]], &[]);
    east.produce(TOPIC, 0, &["a"]);
    west.produce("returns", 0, &["b"]);
    mirror(&west, &east);
    let created = mirror(&east, &west);
    assert_eq!((&created["topics"], &created["not_carried"]), (&json!(["returns"]), &json!([])));
    await_copy(&west, &east, TOPIC, 0);
    await_copy(&east, &west, "returns", 0);
    let_the_steward_pass(&west, &east, "witness");
    assert_eq!(
        (east.read_values(TOPIC, 0), west.read_values("returns", 0)),
        (vec!["a".into()], vec!["b".into()])
    );

    with_admin(&east, async |admin| admin.delete_topic(TOPIC).await.unwrap());
    west.create_topic("sign", &[&[1]], &[]);
    eventually("east has looked again", || east.connect().partition("sign", 0).is_some());
    assert!(east.connect().partition(TOPIC, 0).is_none());
}

#[test]
fn the_next_steward_goes_on_and_replicas_are_cut_to_the_brokers_here() {
    let (source, mut here) =
        (site(3), Cluster::builder().controllers(&[100]).brokers(&[1, 2]).set_all(SETTINGS).start());
    source.create_topic(TOPIC, &[&[1, 2, 3]], &[("min.insync.replicas", "3")]);
    source.create_topic("__private", &[&[1]], &[]);
    source.produce(TOPIC, 0, &["a", "b"]);
    assert_eq!(mirror(&here, &source)["topics"], json!([TOPIC]));
    assert_eq!(
        (here.partition(TOPIC, 0).replicas.len(), setting(&here, TOPIC, "min.insync.replicas")),
        (2, Some("2".into()))
    );
    here.set_topic_config(TOPIC, "min.insync.replicas", "1");
    let_the_steward_pass(&here, &source, "billing");
    here.wait_for_isr("__consumer_offsets", 0, &[1, 2]);

    here.kill(1);
    commit(&source, "billing", 2);
    source.set_topic_config(TOPIC, "retention.ms", "-1");
    eventually("the offset follows", || committed(&here, "billing") == Some(2));
    eventually("the setting follows", || setting(&here, TOPIC, "retention.ms").as_deref() == Some("-1"));
    assert_eq!(setting(&here, TOPIC, "min.insync.replicas").unwrap(), "1");

    commit(&here, "billing", 0);
    await_note(&here, "dr", &["\"billing\" is in use here"]);
    with_admin(&here, async |admin| admin.delete_group("billing").await.unwrap());
    eventually("it follows again", || committed(&here, "billing") == Some(2));
}
