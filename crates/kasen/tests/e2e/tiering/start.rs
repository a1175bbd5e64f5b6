//! A store that can never work stops the start. One that is merely down does not.

use super::*;

fn node_on(bucket: &Bucket, overrides: &[(&str, &str)]) -> Node {
    let mut node = Node::prepare(&[]);
    bucket.settings().iter().for_each(|(key, value)| node.set(key, value));
    overrides.iter().for_each(|(key, value)| node.set(key, value));
    node
}

#[test]
fn wrong_credentials_are_reported_without_the_secret() {
    let bucket = Bucket::s3();
    let line = node_on(&bucket, &[("remote.storage.option.access_key_id", "unknown")]).restart_fails();
    assert_mentions(&line, &["denies access", "InvalidAccessKeyId", "remote.storage.option.*"]);
    assert!(!line.contains(s3::SECRET), "{line}");
}

#[test]
fn credentials_that_only_read_are_reported() {
    let bucket = Bucket::s3();
    bucket.set(Condition::ReadOnly);
    assert_mentions(&node_on(&bucket, &[]).restart_fails(), &["denies access", "write"]);
}

#[test]
fn mistakes_in_the_settings_are_named() {
    let bucket = Bucket::s3();
    for (key, value, words) in [
        ("remote.storage.url", "s3://elsewhere", "NoSuchBucket"),
        ("remote.storage.url", "ftp://bucket", "s3://"),
        ("remote.storage.option.regoin", "us-east-1", "regoin"),
    ] {
        assert_mentions(&node_on(&bucket, &[(key, value)]).restart_fails(), &["remote.storage.", words]);
    }
}

#[test]
fn a_start_leaves_nothing_in_the_bucket() {
    let bucket = Bucket::s3();
    node_on(&bucket, &[]).restart();
    assert!(bucket.requests() > 0);
    assert_eq!(bucket.objects(), [].into());
}

#[test]
fn a_node_starts_while_the_store_hangs_and_uses_it_later() {
    let bucket = Bucket::s3();
    bucket.set(Condition::Hanging);
    let cluster = bucket.lone().start();
    cluster[1].wait_for_log("starting although the object store");
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill(&cluster, TOPIC, 0, 3);

    bucket.set(Condition::Up);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn a_broker_without_the_store_does_not_start_among_tiered_topics() {
    let bucket = Bucket::directory();
    let builder = Cluster::builder().combined(&[1]);
    let mut cluster =
        bucket.settings().iter().fold(builder, |it, (key, value)| it.set_on(1, key, value)).start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    cluster.add(2, Roles::Broker);
    cluster.spawn(2);
    assert_eq!(cluster[2].wait().code(), Some(1));
    assert_mentions(&cluster[2].logs(), &["the topic events is tiered", "remote.storage.url"]);
}

#[test]
fn no_topic_is_tiered_while_a_broker_lacks_the_store() {
    let bucket = Bucket::directory();
    let builder = Cluster::builder().combined(&[1]).brokers(&[2]);
    let cluster = bucket.settings().iter().fold(builder, |it, (key, value)| it.set_on(1, key, value)).start();
    let arguments =
        ["topic", "create", TOPIC, "-c", "remote.storage.enable=true", "-b", &cluster[1].address()];
    assert_mentions(&Process::spawn(kasen().args(arguments)).failure_line(), &["remote.storage.url"]);
    assert_eq!(cluster.connect().partition(TOPIC, 0), None);
}
