//! Reading from the bucket, with the local log as the model.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_log::RecordAt;
use kasen_store::Store;
use kasen_tier::{Home, Pointer, Tier, TierConfig};
use kasen_wire::records::{BatchBuilder, BatchOptions, Outcome, batches};
use kasen_wire::{Offset, Timestamp};
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep, timeout};

use crate::archive::support::*;

fn below(site: &Site, limit: i64) -> i64 {
    (site.env.random.u64() % limit as u64) as i64
}

/// With the bucket's end.
async fn upload(site: &mut Site) -> (Pointer, Offset) {
    let mut archive = site.elect().await;
    site.upload_all(&mut archive).await;
    let summary = site.committed.clone().unwrap();
    (Pointer { home: home(), manifest: summary.manifest }, summary.end)
}

fn reader(site: &Site, config: TierConfig) -> Arc<Tier> {
    Tier::new(site.env.clone(), site.store.clone(), config)
}

fn metric(tier: &Tier, name: &str) -> u64 {
    let (mut registry, mut text) = (Registry::default(), String::new());
    tier.register(&mut registry);
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap()
}

/// Gaps, emptied batches, transactions, times in no order, and objects of one chunk and of several.
async fn write_at_random(site: &mut Site, steps: usize) {
    for _ in 0..steps {
        let producer = below(site, 2);
        match below(site, 8) {
            0 | 1 => site.transact(producer).await,
            2 => site.end(producer, Outcome::Commit).await,
            3 => site.end(producer, Outcome::Abort).await,
            _ => {
                let mut builder = BatchBuilder::new(BatchOptions::default());
                let value = vec![7; if below(site, 12) == 0 { 70_000 } else { 20 }];
                for _ in 0..below(site, 4) {
                    builder.push(Timestamp(below(site, 50)), None, Some(&value), &[]);
                }
                site.place(builder.finish(), below(site, 3) * below(site, 3)).await;
            }
        }
    }
    site.end(0, Outcome::Abort).await;
    site.end(1, Outcome::Abort).await;
    site.append(3, 250_000).await;
}

/// Like a consumer that often loses patience, and tries again after an error.
async fn replay(site: &Site, tier: &Arc<Tier>, pointer: &Pointer, mut offsets: Range<Offset>) -> Vec<u8> {
    let mut all = Vec::new();
    loop {
        let (max_bytes, patience) = (1 << below(site, 22), Duration::from_millis(below(site, 30) as u64));
        let fetched = match timeout(patience, tier.read(pointer, offsets.clone(), max_bytes, true)).await {
            Ok(Ok(fetched)) => fetched,
            Ok(Err(error)) => {
                assert!(!error.is_loss(), "{error}");
                sleep(Duration::from_millis(300)).await;
                continue;
            }
            Err(_) => continue,
        };
        let read = Vec::from_iter(batches(&fetched.batches).map(Result::unwrap));
        let Some(last) = read.last() else { return all };
        assert!(read.len() == 1 || fetched.batches.len() <= max_bytes);
        let expected = site.log.aborted(offsets.start..last.next_offset()).await.unwrap();
        for batch in read.iter().filter(|batch| batch.is_transactional()) {
            let covers = |it: &&kasen_log::Aborted| {
                it.producer == batch.producer_id() && it.first_offset <= batch.base_offset()
            };
            assert!(fetched.aborted.iter().filter(covers).eq(expected.iter().filter(covers)));
        }
        all.extend_from_slice(&fetched.batches);
        offsets.start = last.next_offset();
    }
}

#[tokio::test(start_paused = true)]
async fn readers_that_share_any_cache_get_what_the_log_has() {
    for seed in 0..12 {
        let mut site = Site::with(seed, [200, 2_000, 700_000][seed as usize % 3]).await;
        write_at_random(&mut site, if seed == 0 { 700 } else { 100 }).await;
        let (pointer, end) = upload(&mut site).await;
        let cache_bytes = [1 << 10, 600 << 10, 2 << 20, 64 << 20][seed as usize % 4];
        let tier = reader(&site, TierConfig { cache_bytes, max_pending_reads: 1 + seed as usize, ..CONFIG });
        site.store.failing.store(20, Ordering::Relaxed);
        let (site, tier, pointer) = (&site, &tier, &pointer);
        let readers = (0..4).map(|_| async move {
            let offsets = Offset(below(site, end.0))..end;
            let read = replay(site, tier, pointer, offsets.clone()).await;
            assert!(read == site.local(offsets.clone()).await, "seed {seed}, {offsets:?}");
        });
        join_all(readers).await;
        assert!(metric(tier, "kasen_tier_cache_bytes") <= cache_bytes, "seed {seed}");
        sleep(Duration::from_secs(60)).await;
        assert_eq!(metric(tier, "kasen_tier_cache_bytes"), 0, "an idle cache empties");
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_by_time_finds_what_a_scan_does() {
    for seed in 0..6 {
        let mut site = Site::with(seed, [200, 2_000, 700_000][seed as usize % 3]).await;
        write_at_random(&mut site, if seed == 0 { 700 } else { 100 }).await;
        let (pointer, end) = upload(&mut site).await;
        let mut records = Vec::new();
        for batch in batches(&site.local(Offset(0)..end).await).map(Result::unwrap) {
            let epoch = batch.leader_epoch();
            for record in batch.records(&mut Vec::new()).unwrap().map(Result::unwrap) {
                records.push(RecordAt { offset: record.offset, timestamp: record.timestamp, epoch });
            }
        }
        for _ in 0..100 {
            let start = Offset(below(&site, end.0));
            let offsets = start..end.min(start + (1 << below(&site, 11)));
            let within = records.iter().copied().filter(|record| offsets.contains(&record.offset));
            let time = Timestamp(below(&site, 55));
            let first = site.tier.offset_for_time(&pointer, offsets.clone(), time).await.unwrap();
            assert_eq!(first, within.clone().find(|record| record.timestamp >= time), "seed {seed}");
            let latest = site.tier.max_timestamp(&pointer, offsets.clone()).await.unwrap();
            assert_eq!(latest, within.rev().max_by_key(|record| record.timestamp), "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_goes_past_emptied_batches_to_one_with_records() {
    let mut site = Site::new().await;
    for _ in 0..5 {
        site.place(BatchBuilder::new(BatchOptions::default()).finish(), 3).await;
    }
    site.append(2, 8).await;
    let (pointer, end) = upload(&mut site).await;
    let fetched = site.tier.read(&pointer, Offset(0)..end, 1 << 20, false).await.unwrap();
    let counts = Vec::from_iter(batches(&fetched.batches).map(|batch| batch.unwrap().record_count()));
    assert_eq!(counts, [0, 0, 0, 0, 0, 2]);
}

#[tokio::test(start_paused = true)]
async fn offsets_that_the_manifest_lacks_are_an_error_and_no_gap() {
    let mut site = Site::new().await;
    site.append(3, 8).await;
    let (pointer, end) = upload(&mut site).await;
    let read = site.tier.read(&pointer, end..end + 1, 1, false).await.err().unwrap();
    let searched =
        site.tier.offset_for_time(&pointer, Offset(0)..end + 1, Timestamp(i64::MAX)).await.unwrap_err();
    let returned = site.tier.prefix_before(&pointer, Offset(0)..end + 1).await.err().unwrap();
    for error in [read, searched, returned] {
        assert!(error.to_string().contains(&*pointer.manifest), "{error}");
    }
}

/// The clock is simulated, and each request takes a millisecond.
#[tokio::test(start_paused = true)]
async fn a_replay_asks_for_each_object_once_and_seldom_waits() {
    let mut site = Site::new().await;
    site.append(301, 8).await;
    let (pointer, end) = upload(&mut site).await;
    let tier = reader(&site, TierConfig { max_pending_reads: 100, ..CONFIG });
    let (before, began) = (site.requests(), Instant::now());
    for from in (0..end.0).step_by(2) {
        assert!(!tier.read(&pointer, Offset(from)..end, 1 << 20, true).await.unwrap().batches.is_empty());
    }
    assert_eq!(site.requests() - before, 1 + 2 + 300, "the root, its pages and the records");
    assert!(began.elapsed() < Duration::from_millis(50), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn partitions_that_are_replayed_together_download_nothing_twice() {
    let mut site = Site::with(1, 6 << 20).await;
    site.append(32, 100_000).await;
    let (Pointer { manifest, .. }, end) = upload(&mut site).await;
    let (objects, homes) =
        (site.objects(""), Vec::from_iter((1..=12).map(|it| Home::new(FOUNDING, TOPIC, it))));
    for copy in &homes {
        for (name, bytes) in &objects {
            site.store.put(&name.replace(home().as_str(), copy.as_str()), bytes.clone()).await.unwrap();
        }
    }
    let tier = &reader(&site, TierConfig { cache_bytes: 12 << 20, max_pending_reads: 100, ..CONFIG });
    let pointers = Vec::from_iter(homes.into_iter().map(|home| Pointer { home, manifest: manifest.clone() }));
    for from in (0..end.0).step_by(2) {
        let reads = join_all(pointers.iter().map(|pointer| tier.read(pointer, Offset(from)..end, 1, false)));
        assert!(reads.await.into_iter().all(|read| !read.unwrap().batches.is_empty()));
    }
    let stored = objects.values().map(|bytes| bytes.len() as u64).sum::<u64>() * pointers.len() as u64;
    let downloaded = metric(tier, "kasen_tier_downloaded_bytes_total");
    assert!(downloaded <= stored, "{downloaded} of {stored}");
}

#[tokio::test(start_paused = true)]
async fn downloads_keep_to_their_rate() {
    let mut site = Site::new().await;
    site.append(12, 5_000).await;
    let (pointer, end) = upload(&mut site).await;
    let tier = reader(&site, TierConfig { fetch_bytes_per_second: Some(10_000), ..CONFIG });
    let began = Instant::now();
    replay(&site, &tier, &pointer, Offset(0)..end).await;
    assert_eq!(began.elapsed().as_secs(), 10);
}
