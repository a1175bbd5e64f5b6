//! Random writes, elections and faults, with deposed leaders that go on working.

use std::sync::atomic::Ordering;
use std::time::Duration;

use kasen_tier::{Archive, Draft, Summary, Tier, TierError};
use kasen_wire::Offset;
use kasen_wire::records::Outcome;
use tokio::time::{sleep, timeout};

use super::support::*;

const SEEDS: u64 = 25;
const STEPS: usize = 120;

/// With the manifest that it takes for the committed one.
struct Leader(Archive, Option<Summary>);

fn below(site: &Site, limit: u64) -> i64 {
    (site.env.random.u64() % limit) as i64
}

async fn write(site: &mut Site) {
    let producer = below(site, 2);
    match below(site, 8) {
        0 => site.append_after_gap(1 + below(site, 9)).await,
        1 => site.transact(producer).await,
        2 => site.end(producer, Outcome::Commit).await,
        3 | 4 => site.end(producer, Outcome::Abort).await,
        _ => site.append(2, 8).await,
    }
}

async fn work(site: &Site, Leader(archive, known): &mut Leader) -> Result<Option<Draft>, TierError> {
    match below(site, 5) {
        0 | 1 if !site.due(known.as_ref()).is_empty() => {
            site.draft_after(archive, known.as_ref()).await.map(Some)
        }
        2 => {
            let start = known.as_ref().map_or(Offset(0), |it| it.start + below(site, 6));
            archive.trim(start.min(site.log.offsets().end), &label()).await
        }
        _ => archive.collect(GRACE).await.map(|_| None),
    }
}

async fn run(seed: u64) {
    let mut site = Site::with(seed, 100 + 100 * (seed % 3)).await;
    let mut leaders = vec![Leader(site.elect().await, None)];
    let sound = Tier::new(site.env.clone(), site.store.inner.clone(), CONFIG);
    site.store.failing.store(15, Ordering::Relaxed);
    for _ in 0..STEPS {
        write(&mut site).await;
        sleep(GRACE * below(&site, 3) as u32 / 2).await;
        let last = leaders.len() - 1;
        let at = if below(&site, 3) == 0 { below(&site, leaders.len() as u64) as usize } else { last };
        let patience =
            Duration::from_millis(if below(&site, 8) == 0 { below(&site, 10) as u64 } else { 60_000 });
        let mut must_elect = below(&site, 15) == 0;
        if let Ok(Ok(Some(draft))) = timeout(patience, work(&site, &mut leaders[at])).await
            && at == last
        {
            match below(&site, 10) {
                0 => {}
                // It is committed, and its leader dies before it hears so.
                1 => {
                    (site.committed, must_elect) = (Some(draft.summary().clone()), true);
                    leaders.pop();
                }
                _ => {
                    site.commit(&mut leaders[at].0, draft);
                    leaders[at].1 = site.committed.clone();
                }
            }
        }
        site.epoch.0 += i32::from(must_elect);
        while must_elect {
            if let Ok(archive) = site.try_open().await {
                leaders.push(Leader(archive, site.committed.clone()));
                must_elect = false;
            }
        }
        if let Some(committed) = &site.committed {
            site.check_committed().await;
            let (newest, ..) = sound.newest(&home()).await.unwrap().unwrap();
            assert!(newest.end >= committed.end && newest.start >= committed.start, "{newest:?} is stale");
            if newest != *committed {
                site.check(home(), &newest).await;
            }
        }
    }
    site.store.failing.store(0, Ordering::Relaxed);
    let Leader(mut archive, _) = leaders.pop().unwrap();
    site.upload_all(&mut archive).await;
    sleep(100 * GRACE).await;
    site.settle(&mut archive).await;
    site.check_committed().await;
    site.check_no_garbage().await;
}

#[tokio::test(start_paused = true)]
async fn the_committed_and_the_newest_manifest_stay_whole_and_nothing_leaks() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        run(seed).await;
    }
}
