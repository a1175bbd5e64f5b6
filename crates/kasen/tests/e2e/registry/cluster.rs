//! Several nodes, which all take writes and may fail.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::*;
use crate::tiering::{LATEST, list_offset};
use crate::transactions::{Protocol, Txn};

const TOPIC: &str = "_schemas";

#[test]
fn what_one_node_has_answered_every_node_shows_at_once() {
    let cluster = Cluster::start(3);
    for (round, id) in (1..=6).zip([1, 2, 3].into_iter().cycle()) {
        let field = format!("f{round}?");
        assert_eq!(register(&cluster[id], "a", record(&[&field])), round);
        for node in [1, 2, 3] {
            assert_eq!(ok(&cluster[node], get("/subjects/a/versions/latest"))["id"], round);
        }
    }
}

#[test]
fn no_id_is_given_twice_or_lost_while_all_nodes_write_and_leaders_fail() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).short_timeouts().start();
    register(&cluster[1], "first", record(&[]));
    let (given, count, is_over) = (Mutex::new(BTreeMap::new()), AtomicUsize::new(0), AtomicBool::new(false));
    let urls =
        Mutex::new(BTreeMap::from([1, 2, 3].map(|id| (id, cluster[id].http_url().unwrap().to_owned()))));
    let write = |id: i32| {
        while !is_over.load(Ordering::Relaxed) {
            let subject = format!("s{}", count.fetch_add(1, Ordering::Relaxed));
            let (path, url) = (format!("/subjects/{subject}/versions"), urls.lock().unwrap()[&id].clone());
            match post(&path, record(&[&subject])).try_at(&url).filter(|answer| answer.status == 200) {
                Some(answer) => assert_eq!(
                    given.lock().unwrap().insert(answer.json()["id"].as_i64().unwrap(), subject),
                    None
                ),
                None => thread::sleep(std::time::Duration::from_millis(20)),
            }
        }
    };
    let go_on = || {
        let target = given.lock().unwrap().len() + 10;
        eventually("more schemas are registered", || given.lock().unwrap().len() >= target);
    };
    thread::scope(|scope| {
        let _stop = Stop(&is_over);
        [1, 2, 3, 1, 2, 3].into_iter().for_each(|id| drop(scope.spawn(move || write(id))));
        for is_killed in [true, false, true] {
            go_on();
            cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
            let leader = cluster.leader(TOPIC, 0);
            if is_killed {
                cluster.kill(leader)
            } else {
                cluster.pause(leader)
            }
            go_on();
            if is_killed {
                cluster.restart(leader)
            } else {
                cluster.resume(leader)
            }
            urls.lock().unwrap().insert(leader, cluster[leader].http_url().unwrap().to_owned());
        }
        go_on();
    });

    [1, 2, 3].into_iter().for_each(|id| cluster.kill(id));
    cluster.restart_all(&[1, 2, 3]);
    for node in [1, 2, 3] {
        let all = ok(&cluster[node], get("/schemas"));
        let found = BTreeMap::from_iter(
            all.as_array()
                .unwrap()
                .iter()
                .map(|it| (it["id"].as_i64().unwrap(), it["subject"].as_str().unwrap())),
        );
        assert_eq!(found.len(), all.as_array().unwrap().len(), "an id has two schemas");
        given.lock().unwrap().iter().for_each(|(id, subject)| assert_eq!(found.get(id), Some(&&**subject)));
    }
}

/// Ends the writers, also if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn of_two_versions_that_exclude_each_other_only_one_is_registered() {
    let cluster = Cluster::start(3);
    for round in 0..5 {
        let path = format!("/subjects/s{round}/versions");
        let mut statuses = thread::scope(|scope| {
            let rivals = [(1, "a"), (2, "b"), (3, "c")].map(|(id, field)| {
                let (call, url) = (post(&path, record(&[field])), cluster[id].http_url().unwrap());
                scope.spawn(move || call.try_at(url).unwrap().status)
            });
            rivals.map(|rival| rival.join().unwrap())
        });
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409]);
    }
}

#[test]
fn a_foreign_transaction_on_the_topic_hides_no_id_from_the_next_writer() {
    let cluster = Cluster::start(3);
    register(&cluster[1], "first", record(&[]));
    let mut foreign = Txn::init(&cluster, "foreign", Protocol::V2);
    let end = || list_offset(&cluster, TOPIC, 0, LATEST);
    foreign.send_records(&cluster, TOPIC, 0, [TestRecord::keyed("noise", "noise")]);
    let before = end();
    let ids = thread::scope(|scope| {
        let write = |id: i32, field: &'static str| {
            let url = cluster[id].http_url().unwrap();
            let path = format!("/subjects/{field}/versions");
            scope.spawn(move || post(&path, record(&[field])).try_at(url).unwrap().json()["id"].take())
        };
        let one = write(1, "a");
        eventually("its record and its marker are there", || end() >= before + 2);
        let other = write(2, "b");
        // Time in which to decide wrongly. The test holds however long it is.
        thread::sleep(std::time::Duration::from_millis(500));
        foreign.abort(&cluster);
        [one, other].map(|writer| writer.join().unwrap())
    });
    assert_eq!(ids, [2, 3]);
}

#[test]
fn known_ids_are_served_without_a_quorum() {
    let mut cluster = Cluster::start(3);
    let id = register(&cluster[1], "a", record(&["a"]));
    [2, 3].into_iter().for_each(|id| cluster.kill(id));
    ok(&cluster[1], get(&format!("/schemas/ids/{id}")));
}

#[test]
fn the_topic_gains_replicas_as_brokers_join_and_a_controller_refers_to_them() {
    let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1, 2, 3]).build();
    cluster.restart_all(&[100, 1]);
    register(&cluster[1], "a", record(&["a"]));
    assert_mentions(&refused(&cluster[100], get("/subjects"), 503), &["ask a broker"]);
    cluster.restart_all(&[2, 3]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    cluster.kill(1);
    assert_eq!(register(&cluster[2], "b", record(&["b"])), 2);
}
