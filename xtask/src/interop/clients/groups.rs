//! Scenarios in which two consumers share a topic of four partitions.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result};
use kasen_wire::messages::ListGroupsRequest;
use serde_json::json;

use super::Stage;
use super::driver::{Driver, Membership, Producer};
use super::producing::samples;
use crate::cluster::Cluster;
use crate::interop::expect::{same, same_items};

const PARTITIONS: Range<i32> = 0..4;

pub fn eager(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    form_pair(driver, name, Membership::Eager)?;
    same(&driver.members["first"].revoked, &PARTITIONS.collect()).context("all partitions are given up")?;
    hand_over_and_resume(driver, name, Membership::Eager)
}

pub fn cooperative(stage: &mut Stage) -> Result<()> {
    incremental(stage, Membership::Cooperative)
}

pub fn modern(stage: &mut Stage) -> Result<()> {
    incremental(stage, Membership::Modern)?;
    expect_type(stage.cluster, stage.name, "consumer")
}

fn incremental(Stage { driver, name, .. }: &mut Stage, membership: Membership) -> Result<()> {
    form_pair(driver, name, membership)?;
    same(&driver.members["first"].revoked, &driver.members["second"].owned)
        .context("only the partitions that move are given up")?;
    hand_over_and_resume(driver, name, membership)
}

pub fn static_members(Stage { driver, name, .. }: &mut Stage, membership: Membership) -> Result<()> {
    form_pair(driver, name, membership)?;
    // The first to join leads the group, and a leader's return takes a path of its own.
    for (restarting, staying, offsets) in [("second", "first", 5..10), ("first", "second", 10..15)] {
        let owned = driver.members[restarting].owned.clone();
        driver.members.get_mut(staying).context("no such member")?.revoked.clear();
        driver.leave(restarting)?;
        driver.join(restarting, name, membership)?;
        driver
            .wait_until("the member has its partitions back", |members| members[restarting].owned == owned)?;
        deliver(driver, name, offsets)?;
        same(&driver.members[staying].revoked, &BTreeSet::new())
            .with_context(|| format!("restarting {restarting} disturbed {staying}"))?;
    }
    Ok(())
}

/// The members restart one at a time with the consumer protocol, and then again with the classic one.
pub fn migration(Stage { driver, name, cluster, .. }: &mut Stage) -> Result<()> {
    // Not cooperative: librdkafka then puts data of its own in assignments, which rules the upgrade out.
    form_pair(driver, name, Membership::Eager)?;
    let restarts = [
        ("second", Membership::Modern, "consumer"),
        ("first", Membership::Modern, "consumer"),
        ("second", Membership::Cooperative, "consumer"),
        ("first", Membership::Cooperative, "classic"),
    ];
    for (start, (member, membership, group_type)) in (5..).step_by(5).zip(restarts) {
        driver.leave(member)?;
        wait_for_even_shares(driver)?;
        driver.join(member, name, membership)?;
        wait_for_even_shares(driver)?;
        expect_type(cluster, name, group_type)?;
        deliver(driver, name, start..start + 5).with_context(|| format!("from offset {start}"))?;
    }
    Ok(())
}

/// Asks the brokers, since a client may fall back to the classic protocol in silence.
fn expect_type(cluster: &Cluster, group: &str, group_type: &str) -> Result<()> {
    let mut found = Vec::new();
    for node in &cluster.nodes {
        let groups = node.ask(&ListGroupsRequest::default())?.groups.into_iter();
        found.extend(groups.filter(|listed| listed.group_id == group).map(|listed| listed.group_type));
    }
    same(found, [group_type]).context("the group's type")
}

/// Leaves "first" and "second" with half of a new topic each, after "first" alone has read offsets 0 to 4.
pub fn form_pair(driver: &mut Driver, topic: &str, membership: Membership) -> Result<()> {
    driver.create_topic(topic, PARTITIONS.end, json!({}))?;
    driver.join("first", topic, membership)?;
    wait_for_even_shares(driver)?;
    deliver(driver, topic, 0..5)?;
    driver.join("second", topic, membership)?;
    wait_for_even_shares(driver)
}

fn hand_over_and_resume(driver: &mut Driver, topic: &str, membership: Membership) -> Result<()> {
    deliver(driver, topic, 5..10)?;
    driver.leave("first")?;
    wait_for_even_shares(driver)?;
    deliver(driver, topic, 10..15)?;
    driver.leave("second")?;
    for partition in PARTITIONS {
        same(driver.committed(topic, partition)?, 15).context("wrong offset committed")?;
    }
    driver.join("third", topic, membership)?;
    wait_for_even_shares(driver)?;
    deliver(driver, topic, 15..20)
}

fn wait_for_even_shares(driver: &mut Driver) -> Result<()> {
    driver.wait_until("the partitions are shared evenly", |members| {
        let owned: BTreeSet<_> = members.values().flat_map(|member| &member.owned).copied().collect();
        owned.into_iter().eq(PARTITIONS)
            && members.values().all(|member| member.owned.len() == PARTITIONS.len() / members.len())
    })
}

/// Writes to every partition, and checks that each member reads exactly what went to its own.
fn deliver(driver: &mut Driver, topic: &str, offsets: Range<i64>) -> Result<()> {
    let mut sent = Vec::new();
    for partition in PARTITIONS {
        let records = samples(partition, offsets.clone())?;
        driver.produce(topic, Producer::PLAIN, &records)?;
        sent.extend(records);
    }
    let owners: Vec<_> =
        driver.members.iter().map(|(name, member)| (name.clone(), member.owned.clone())).collect();
    for (name, owned) in owners {
        let expected: Vec<_> =
            sent.iter().filter(|record| owned.contains(&record.partition)).cloned().collect();
        same_items(&driver.take(&name, expected.len())?, &expected)
            .with_context(|| format!("read by {name}"))?;
    }
    Ok(())
}
