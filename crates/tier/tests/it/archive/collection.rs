//! What collection deletes and when, and what the bucket alone then tells.

use std::time::Duration;

use bytes::Bytes;
use kasen_store::Store;
use kasen_tier::Home;
use kasen_wire::{LeaderEpoch, Offset};
use tokio::time::sleep;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_replaced_manifest_stays_readable_for_the_grace_period() {
    let mut site = Site::new().await;
    site.append(5, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let old = site.committed.clone().unwrap();
    sleep(GRACE / 2).await;
    site.trim(&mut archive, 6).await;

    sleep(GRACE - Duration::from_secs(1)).await;
    assert!(!archive.collect(GRACE).await.unwrap());
    site.check(home(), &old).await;
    sleep(Duration::from_secs(1)).await;
    assert!(archive.collect(GRACE).await.unwrap());
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn a_draft_outlasts_collection_until_a_later_one_is_committed() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    site.append(3, 8).await;
    let in_doubt = site.draft(&mut archive).await.summary().clone();

    assert!(!archive.collect(Duration::ZERO).await.unwrap());
    site.check(home(), &in_doubt).await;
    site.settle(&mut archive).await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leader_harms_nothing_and_its_objects_go() {
    let mut site = Site::new().await;
    let mut deposed = site.elect().await;
    site.append(3, 8).await;
    let mut leader = site.elect().await;
    site.upload_all(&mut leader).await;
    site.settle(&mut leader).await;

    site.append(3, 8).await;
    drop(site.draft_after(&mut deposed, None).await.unwrap());
    let (newest, _, epoch) = site.tier.newest(&home()).await.unwrap().unwrap();
    assert_eq!((Some(newest), epoch), (site.committed.clone(), LeaderEpoch(2)));
    assert!(deposed.collect(Duration::ZERO).await.unwrap());
    site.check_committed().await;

    drop(site.draft_after(&mut deposed, None).await.unwrap());
    sleep(100 * GRACE).await;
    site.settle(&mut leader).await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_epoch_was_rolled_back_still_writes_the_newest_manifest() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    site.epoch = LeaderEpoch(7);
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;

    site.epoch = LeaderEpoch(2);
    let mut archive = site.elect().await;
    site.trim(&mut archive, 2).await;
    assert_eq!(site.tier.newest(&home()).await.unwrap().unwrap().0.start, Offset(2));
    site.settle(&mut archive).await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn what_kasen_did_not_write_is_left_alone() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let own = format!("{}/notes.log", home().as_str());
    for name in [&own, "backups/2024/dump", &format!("{FOUNDING}/{TOPIC}/extra/x")] {
        site.store.inner.put(name, Bytes::new()).await.unwrap();
    }
    let [found] = &site.tier.catalogue().await.unwrap()[..] else { panic!("there is one topic") };
    assert_eq!((found.founding, found.topic, &found.label), (FOUNDING, TOPIC, &label()));
    assert_eq!(found.partitions.get(&0), site.committed.as_ref());

    site.committed = None;
    let mut archive = site.elect().await;
    site.settle(&mut archive).await;
    site.tier.purge(FOUNDING, TOPIC).await.unwrap();
    assert_eq!(site.store.inner.objects().len(), 3);
    assert!(site.tier.catalogue().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_older_root_never_stands_in_for_a_damaged_one() {
    let mut site = Site::new().await;
    let mut archive = site.elect().await;
    for _ in 0..2 {
        site.append(3, 8).await;
        site.upload_all(&mut archive).await;
    }
    let (name, root) = site.objects(".root").pop_last().unwrap();
    site.store.inner.put(&name, root.slice(1..)).await.unwrap();
    assert!(site.tier.newest(&home()).await.unwrap_err().to_string().contains(&name));
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_has_lost_its_roots_does_not_pass_for_an_empty_one() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let other = Home::new(FOUNDING, TOPIC, 1);
    let (name, bytes) = site.objects(".log").pop_last().unwrap();
    site.store.inner.put(&name.replace(home().as_str(), other.as_str()), bytes).await.unwrap();

    let found = site.tier.catalogue().await.unwrap().remove(0);
    assert_eq!(Vec::from_iter(found.partitions.into_keys()), [0]);
    assert!(found.unreadable[&1].to_string().contains(other.as_str()));
}
