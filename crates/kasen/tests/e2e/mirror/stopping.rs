//! A source whose log no longer continues the copy.

use super::*;

/// It stays stopped across a restart, with its records as they were, whatever the source does next.
#[track_caller]
fn assert_stops(here: &mut Cluster, source: &Cluster, topic: &str, reason: &[&str]) {
    let stopped = |status: &Value| status["state"] == "stopped";
    let status = await_status(here, "dr", "it has stopped", stopped);
    let partition = status["partitions"].as_array().unwrap().iter().find(|it| it["topic"] == topic).unwrap();
    assert_mentions(partition["reason"].as_str().unwrap(), reason);
    assert_mentions(&get("/api/v1/findings").on(&here[1]).body, &["mirror_stopped", &format!("{topic}-0: ")]);
    let before = here.read_all(topic, 0);
    here.kill(1);
    put_keys(source, topic, &[("later", Some("1")); 20]);
    here.restart(1);
    await_status(here, "dr", "it is still stopped", stopped);
    let metric = format!("kasen_mirror_stopped{{mirror=\"dr\",topic=\"{topic}\",partition=\"0\"}} 1");
    eventually("the metric says so", || here[1].http_get("/metrics").1.contains(&metric));
    assert_mentions(&refusal(here, "promote dr --quiet-ms 0"), &["stopped", "--force"]);
    assert_eq!(here.read_all(topic, 0), before);
}

#[test]
fn a_source_that_loses_records_in_an_unclean_election_stops_the_partition() {
    let cases: [(&[&str], &[&str], &str); 3] = [
        (&["lost"], &[], "truncated below offset 2"),
        (&["lost", "too"], &[], "truncated below offset 3"),
        (&["lost"], &["other"], "other records at offset 1"),
    ];
    for (lost, rewritten, reason) in cases {
        let (mut source, mut here) =
            (Cluster::builder().controllers(&[100]).brokers(&[1, 2]).start(), site(1));
        source.create_topic(TOPIC, &[&[1, 2]], &[("unclean.leader.election.enable", "true")]);
        source.produce(TOPIC, 0, &["common"]);
        mirror(&here, &source);
        source.stop(2);
        source.produce(TOPIC, 0, lost);
        await_copy(&here, &source, TOPIC, 0);

        // With nothing rewritten, the mirror may as well be running.
        if !rewritten.is_empty() {
            here.stop(1);
        }
        source.kill(1);
        source.restart(2);
        source.wait_for_leader(TOPIC, 0, 2);
        rewritten.iter().for_each(|value| _ = source.produce(TOPIC, 0, &[value]));
        if !rewritten.is_empty() {
            here.restart(1);
        }
        assert_stops(&mut here, &source, TOPIC, &[reason]);
        run(&here, "promote dr --force");
        here.produce(TOPIC, 0, &["own"]);
        assert_eq!(here.read_values(TOPIC, 0), [&["common"], lost, &["own"]].concat());
    }
}

#[test]
fn a_topic_that_is_created_again_stops_and_is_copied_afresh_once_the_copy_is_deleted() {
    let (source, mut here) = sites();
    source.produce(TOPIC, 0, &["old"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);

    with_admin(&source, async |admin| admin.delete_topic(TOPIC).await.unwrap());
    await_status(&here, "dr", "it misses the topic", |it| {
        it.to_string().contains("no topic orders any more")
    });
    source.create_topic(TOPIC, &[&[1]], &[]);
    source.produce(TOPIC, 0, &["old"]);
    assert_stops(&mut here, &source, TOPIC, &["deleted and created again", "delete the topic here"]);
    assert_eq!(here.read_values(TOPIC, 0), ["old"]);

    with_admin(&here, async |admin| admin.delete_topic(TOPIC).await.unwrap());
    await_copy(&here, &source, TOPIC, 0);
}

#[test]
fn records_that_the_source_deletes_before_they_are_copied_stop_the_partition_but_copied_ones_do_not() {
    let delete_before = |source: &Cluster, offset| {
        with_admin(source, async |admin| {
            admin.delete_records(&TopicPartition::new(TOPIC, 0), Offset(offset)).await.unwrap()
        })
    };
    let (source, mut here) = sites();
    source.produce(TOPIC, 0, &["a", "b"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);
    here.stop(1);
    source.produce(TOPIC, 0, &["c"]);
    delete_before(&source, 2);
    here.restart(1);
    await_copy(&here, &source, TOPIC, 0);

    here.stop(1);
    source.produce(TOPIC, 0, &["d", "e", "f"]);
    delete_before(&source, 5);
    here.restart(1);
    assert_stops(&mut here, &source, TOPIC, &["deleted offsets 3 to 4", "not copied"]);
}

#[test]
fn compaction_at_the_source_stops_a_copy_only_if_it_may_have_missed_a_tombstone() {
    let (source, mut here) = (site(1), site(1));
    for (topic, retention) in [("brief", "1"), ("lasting", "86400000")] {
        source.create_topic(topic, &[&[1]], &[COMPACTED, &[("delete.retention.ms", retention)]].concat());
        put_keys(&source, topic, &[("kept", Some("1"))]);
        put_keys(&source, topic, &[("doomed", Some("1"))]);
    }
    mirror(&here, &source);
    for topic in ["brief", "lasting"] {
        await_copy(&here, &source, topic, 0);
    }
    here.stop(1);
    for (topic, gone) in [("brief", 3), ("lasting", 2)] {
        put_keys(&source, topic, &[("doomed", Some("2"))]);
        put_keys(&source, topic, &[("doomed", None)]);
        compact_away(&source, topic, gone);
    }
    here.restart(1);
    eventually("the tombstone arrives", || table(&here, "lasting") == table(&source, "lasting"));
    assert_stops(&mut here, &source, "brief", &["delete.retention.ms", "tombstones"]);
}

#[test]
fn another_cluster_at_the_sources_address_is_not_copied() {
    let (mut source, here) = sites();
    source.produce(TOPIC, 0, &["a"]);
    mirror(&here, &source);
    await_copy(&here, &source, TOPIC, 0);
    source.kill(1);
    source.wipe(1);
    source.restart(1);
    source.create_topic(TOPIC, &[&[1]], &[]);
    source.produce(TOPIC, 0, &["x", "y"]);
    await_status(&here, "dr", "it says so", |it| {
        it["partitions"].to_string().contains("leads to the cluster")
    });
    assert_eq!(here.read_values(TOPIC, 0), ["a"]);
}
