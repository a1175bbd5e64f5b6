//! Scenarios in which two consumers share a topic of four partitions.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::json;

use super::Stage;
use super::driver::{Driver, Membership, Producer};
use super::producing::samples;
use crate::interop::expect::{same, same_items};

const PARTITIONS: Range<i32> = 0..4;

pub fn eager(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    form_pair(driver, name, Membership::Eager)?;
    same(&driver.members["first"].revoked, &PARTITIONS.collect()).context("all partitions are given up")?;
    hand_over_and_resume(driver, name, Membership::Eager)
}

pub fn cooperative(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    form_pair(driver, name, Membership::Cooperative)?;
    same(&driver.members["first"].revoked, &driver.members["second"].owned)
        .context("only the partitions that move are given up")?;
    hand_over_and_resume(driver, name, Membership::Cooperative)
}

pub fn static_members(Stage { driver, name, .. }: &mut Stage) -> Result<()> {
    form_pair(driver, name, Membership::Static)?;
    // The first to join leads the group, and a leader's return takes a path of its own.
    for (restarting, staying, offsets) in [("second", "first", 5..10), ("first", "second", 10..15)] {
        let owned = driver.members[restarting].owned.clone();
        driver.members.get_mut(staying).context("no such member")?.revoked.clear();
        driver.leave(restarting)?;
        driver.join(restarting, name, Membership::Static)?;
        driver
            .wait_until("the member has its partitions back", |members| members[restarting].owned == owned)?;
        deliver(driver, name, offsets)?;
        same(&driver.members[staying].revoked, &BTreeSet::new())
            .with_context(|| format!("restarting {restarting} disturbed {staying}"))?;
    }
    Ok(())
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
