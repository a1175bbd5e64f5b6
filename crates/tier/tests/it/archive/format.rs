//! A bucket outlives every node, so what an earlier Kasen wrote must stay readable.

use std::fs;
use std::path::Path;

use kasen_store::Store;
use kasen_tier::Pointer;
use kasen_wire::records::Outcome;
use kasen_wire::{LeaderEpoch, Offset};

use super::support::*;

/// One partition's home, with every kind of object. Never write it again: add one for a new version.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/archive/bucket-version-1");

/// The records that it was made from.
async fn write_history(site: &mut Site) {
    site.epoch = LeaderEpoch(1);
    for _ in 0..66 {
        site.transact(1).await;
        site.end(1, Outcome::Abort).await;
    }
    site.epoch = LeaderEpoch(2);
    site.append(1, 600).await;
    site.append_after_gap(3).await;
    site.transact(2).await;
    site.append(1, 6000).await;
    site.end(2, Outcome::Abort).await;
}

#[tokio::test(start_paused = true)]
async fn a_bucket_of_version_1_is_read_and_added_to() {
    let mut site = Site::with(1, 11_500).await;
    write_history(&mut site).await;
    for folder in ["", "roots/"] {
        let files = fs::read_dir(Path::new(VERSION_1).join(folder)).unwrap().map(Result::unwrap);
        for file in files.filter(|file| file.path().is_file()) {
            let name = format!("{}/{folder}{}", home().as_str(), file.file_name().display());
            site.store.inner.put(&name, fs::read(file.path()).unwrap().into()).await.unwrap();
        }
    }
    let (summary, found_label, epoch) = site.tier.newest(&home()).await.unwrap().unwrap();
    assert_eq!(
        (summary.start..summary.end, found_label, epoch),
        (Offset(0)..Offset(209), label(), site.epoch)
    );
    site.check(home(), &summary).await;

    let pointer = Pointer { home: home(), manifest: summary.manifest.clone() };
    let (follower, (end, snapshot)) = (Site::new().await, site.tier.snapshot(&pointer).await.unwrap());
    follower.log.restart_from(end, snapshot).await.unwrap();
    assert_eq!(follower.log.epoch_before(end), site.epoch);
    assert_eq!(
        Vec::from_iter(follower.log.open_transactions().iter().map(|it| it.first_offset)),
        [Offset(205)]
    );

    site.committed = Some(summary);
    let mut archive = site.elect().await;
    site.append(2, 6000).await;
    site.upload_all(&mut archive).await;
    site.settle(&mut archive).await;
    site.check_committed().await;
    site.check_no_garbage().await;
}
