//! What the super user sets up before a row's request is sent.

use anyhow::{Result, ensure};
use kasen_wire::ProducerId;
use kasen_wire::records::Producer;

use crate::connection::{Connection, repeat};
use crate::requests::*;

pub type Fixture = fn(&mut Scene, &mut Connection) -> Result<()>;

pub fn a_topic(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    scene.topic_id = admin.succeed(7, &create_topic(scene))?.topics[0].topic_id;
    admin.succeed(7, &end_offset(scene)).map(drop)
}

pub fn a_record(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    admin.succeed(12, &produce(scene)).map(drop)
}

/// Waits until groups have one.
pub fn a_coordinator(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    admin.succeed(4, &find_group(scene))?;
    admin.succeed(8, &all_offsets(scene)).map(drop)
}

pub fn an_offset(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_coordinator(scene, admin)?;
    admin.succeed(8, &commit_offset(scene)).map(drop)
}

/// Of a classic group, which waits for its assignment.
pub fn a_joiner(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_coordinator(scene, admin)?;
    scene.member = admin.succeed(3, &join(scene))?.member_id;
    Ok(())
}

pub fn a_member(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_joiner(scene, admin)?;
    admin.succeed(3, &sync(scene)).map(drop)
}

/// A member of the consumer protocol, which is assigned the topic.
pub fn a_consumer(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_coordinator(scene, admin)?;
    let assignment =
        || Ok(admin.succeed(1, &subscribe(scene))?.assignment.unwrap_or_default().topic_partitions);
    ensure!(!repeat(assignment, |topics| !topics.is_empty())?.is_empty(), "the member was assigned nothing");
    Ok(())
}

pub fn a_producer(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    admin.succeed(4, &find_transaction(scene))?;
    let response = admin.succeed(4, &init_transactions(scene))?;
    scene.producer = Producer { id: ProducerId(response.producer_id), epoch: response.producer_epoch };
    Ok(())
}

/// It has the topic's partition.
pub fn a_transaction(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_producer(scene, admin)?;
    admin.succeed(3, &add_partition(scene)).map(drop)
}

pub fn an_uncommitted_record(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_transaction(scene, admin)?;
    admin.succeed(11, &produce_in_transaction(scene)).map(drop)
}

/// It has the group's partition.
pub fn a_transaction_for_offsets(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    a_coordinator(scene, admin)?;
    a_producer(scene, admin)?;
    admin.succeed(3, &add_offsets(scene)).map(drop)
}

pub fn an_acl(scene: &mut Scene, admin: &mut Connection) -> Result<()> {
    admin.succeed(3, &create_acl(scene))?;
    repeat(|| admin.succeed(3, &describe_acl(scene)), |found| !found.resources.is_empty()).map(drop)
}
