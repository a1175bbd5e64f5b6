//! What an upload writes, what it costs, and how retention sees it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use kasen_env::sim::START_MS;
use kasen_store::Store;
use kasen_tier::{Archive, Home, Pointer, TierConfig};
use kasen_wire::records::Outcome;
use kasen_wire::{LeaderEpoch, Offset, Timestamp, Uuid};
use tokio::time::{Instant, timeout};

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_large_segment_becomes_several_plain_ones() {
    let mut site = Site::with(1, 35 << 20).await;
    site.append(36, 500_000).await;
    site.append(1, 9 << 20).await;
    site.append(1, 9 << 20).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;

    let objects = Vec::from_iter(site.objects(".log").into_values());
    assert_eq!(Vec::from_iter(objects.iter().map(|object| object.len() / 1_000_000)), [16, 16, 4, 18]);
    assert!(objects.concat() == site.local(Offset(0)..Offset(74)).await);
    assert_eq!(site.committed.unwrap().bytes, objects.concat().len() as u64);
}

#[tokio::test(start_paused = true)]
async fn an_upload_costs_the_same_however_much_the_bucket_holds() {
    let mut site = Site::new().await;
    let mut archive = site.elect().await;
    let mut costs = Vec::new();
    for earlier in [10, 600] {
        site.append(earlier, 8).await;
        site.upload_all(&mut archive).await;
        site.append(1, 8).await;
        let before = site.requests();
        site.upload_all(&mut archive).await;
        costs.push(site.requests() - before);
    }
    // The records, the snapshot, the last page in and out, and the root.
    assert_eq!(costs, [5, 5]);
    site.settle(&mut archive).await;
    assert_eq!(site.objects(".page").len(), 3);
    site.check_committed().await;

    let before = site.requests();
    assert_eq!(archive.expired_before(Some(Timestamp(START_MS)), 10).await.unwrap(), Offset(0));
    site.settle(&mut archive).await;
    assert_eq!(site.requests(), before, "an idle turn asks nothing");

    site.trim(&mut archive, 1101).await;
    site.settle(&mut archive).await;
    assert_eq!((site.objects(".page").len(), site.objects(".log").len()), (1, 61));
    site.check_committed().await;
}

#[tokio::test(start_paused = true)]
async fn many_aborts_get_an_object_of_their_own() {
    let mut site = Site::with(1, 20_000).await;
    for _ in 0..200 {
        site.transact(1).await;
        site.end(1, Outcome::Abort).await;
    }
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    site.settle(&mut archive).await;
    assert_eq!(site.objects(".aborts").len(), 1);
    site.check_committed().await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_would_leave_a_hole_or_repeat_records_is_refused() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    site.append(3, 8).await;
    // After a hole, over the end, into a batch, and beyond the log.
    for offsets in [6..8, 2..8, 4..5, 12..20] {
        let start = Offset(if offsets.start == 12 { 12 } else { 0 });
        let outcome =
            archive.upload(&site.log, Offset(offsets.start)..Offset(offsets.end), start, &label()).await;
        assert!(outcome.err().unwrap().to_string().starts_with("refusing to store"), "{offsets:?}");
    }

    let draft = archive.upload(&site.log, Offset(7)..Offset(10), Offset(7), &label()).await.unwrap();
    site.commit(&mut archive, draft);
    site.settle(&mut archive).await;
    assert_eq!(site.objects(".log").len(), 2, "what lies below a later start is dropped");
    site.check_committed().await;
}

#[tokio::test(start_paused = true)]
async fn retention_takes_whole_objects_from_the_start() {
    let mut site = Site::new().await;
    site.append(301, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let size = site.committed.as_ref().unwrap().bytes / 300;
    let cases = [
        (None, size - 1, 0),
        (None, size, 2),
        (None, 280 * size + 1, 560),
        (None, u64::MAX, 600),
        (Some(0), 0, 0),
        (Some(1), 0, 2),
        (Some(512), 0, 512),
        (Some(530), 3 * size, 530),
        (Some(4), 5 * size, 10),
    ];
    for (time, excess, expected) in cases {
        let found =
            archive.expired_before(time.map(|time| Timestamp(START_MS + time)), excess).await.unwrap();
        assert_eq!(found, Offset(expected), "{time:?}, {excess}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_page_stops_no_upload_and_goes_with_its_records() {
    let mut site = Site::new().await;
    site.append(5, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let (page, _) = site.objects(".page").pop_last().unwrap();
    site.store.inner.put(&page, Bytes::from_static(b"noise")).await.unwrap();

    site.append(2, 8).await;
    site.trim(&mut archive, 4).await;
    site.upload_all(&mut archive).await;
    tokio::time::sleep(GRACE).await;
    assert!(archive.collect(GRACE).await.unwrap_err().to_string().contains(&page));
    assert_eq!(site.objects(".log").len(), 6, "nothing goes that the page may name");

    site.trim(&mut archive, 8).await;
    site.settle(&mut archive).await;
    site.check_committed().await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn uploads_keep_to_their_rate() {
    let mut site = Site::new().await;
    site.append(11, 5000).await;
    site.tier.configure(TierConfig { copy_bytes_per_second: Some(1000), ..CONFIG });
    let (mut archive, began) = (site.elect().await, Instant::now());
    site.upload_all(&mut archive).await;
    // In simulated time. The last of ten objects is paid for afterwards.
    assert_eq!(began.elapsed().as_secs(), 90);
}

#[tokio::test(start_paused = true)]
async fn a_copy_goes_on_where_it_was_interrupted_and_leaves_its_origin_alone() {
    let mut site = Site::new().await;
    site.transact(1).await;
    site.append(300, 8).await;
    site.end(1, Outcome::Abort).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    site.settle(&mut archive).await;
    let (original, summary) = (site.objects(""), site.committed.clone().unwrap());

    let (origin, new) =
        (Pointer { home: home(), manifest: summary.manifest }, Home::new(FOUNDING, Uuid([3; 16]), 0));
    let mut copy = Archive::open(&site.tier, new.clone(), LeaderEpoch(5), None).await.unwrap();
    site.store.failing.store(10, Ordering::Relaxed);
    let mut draft = None;
    for _ in 0..1000 {
        if let Ok(Ok(done)) =
            timeout(Duration::from_millis(20), copy.copy_from(&origin, Offset(0), &label())).await
        {
            draft = Some(done);
            break;
        }
        assert!(!copy.collect(Duration::ZERO).await.unwrap());
    }
    site.store.failing.store(0, Ordering::Relaxed);
    let draft = draft.expect("the copy ends");
    let copied = draft.summary().clone();
    copy.accept(draft);
    assert!(copy.collect(Duration::ZERO).await.unwrap());

    assert_eq!((copied.end, copied.bytes), (summary.end, summary.bytes));
    assert_eq!(site.objects_in(&new, "").len(), original.len());
    assert!(site.objects("") == original);
    site.tier.purge(FOUNDING, TOPIC).await.unwrap();
    assert!(site.objects("").is_empty());
    site.check(new, &copied).await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_stops_at_a_missing_object_until_its_records_are_given_up() {
    let mut site = Site::new().await;
    site.append(301, 8).await;
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let lost = site.objects(".log").into_keys().nth(260).unwrap();
    site.store.inner.delete(std::slice::from_ref(&lost)).await.unwrap();

    let origin = Pointer { home: home(), manifest: site.committed.clone().unwrap().manifest };
    let new = Home::new(FOUNDING, Uuid([3; 16]), 0);
    let mut copy = Archive::open(&site.tier, new.clone(), LeaderEpoch(5), None).await.unwrap();
    for start in [0, 521] {
        let error = copy.copy_from(&origin, Offset(start), &label()).await.err().unwrap();
        assert!(error.to_string().contains(&lost), "{error}");
    }
    let draft = copy.copy_from(&origin, Offset(522), &label()).await.unwrap();
    let copied = draft.summary().clone();
    copy.accept(draft);
    assert!(copy.collect(Duration::ZERO).await.unwrap());
    assert_eq!((copied.start, site.objects_in(&new, ".log").len()), (Offset(522), 39));
    site.check(new, &copied).await;
}
