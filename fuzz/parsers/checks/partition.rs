//! A partition whose files are damaged: in its folder, and in the bucket.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use kasen_env::Env;
use kasen_env::sim::{Machine, START_MS};
use kasen_log::{DirectoryConfig, Log, LogConfig, LogDirectory, LogId};
use kasen_store::{MemoryStore, Store};
use kasen_tier::{Archive, Home, Label, Pointer, Tier, TierConfig};
use kasen_wire::records::{Batch, BatchBuilder, BatchOptions, Marker, Outcome, Producer, batches};
use kasen_wire::{LeaderEpoch, NodeId, Offset, ProducerId, Timestamp, TopicPartition, Uuid};

use super::damage::{self, Files};
use super::{Target, block_on};

pub const TARGET: Target = Target {
    name: "partition",
    parsers: &[
        (b'l', |input| folder(&SMALL, input, false)),
        (b'L', |input| folder(&SMALL, input, true)),
        (b'i', |input| folder(&INDEXED, input, false)),
        (b'I', |input| folder(&INDEXED, input, true)),
        (b'b', |input| bucket(input, false)),
        (b'B', |input| bucket(input, true)),
    ],
};

const TOPIC: Uuid = Uuid([7; 16]);
const EPOCH: LeaderEpoch = LeaderEpoch(9);
const END: i64 = 12;
/// The checkpoint and the bucket end here.
const FLUSHED: i64 = 9;

/// What the damage is done to.
struct Sound {
    /// Each has one record.
    batches: Vec<Vec<u8>>,
    folder: Files,
    bucket: Files,
    pointer: Pointer,
}

static SMALL: LazyLock<Sound> = LazyLock::new(|| block_on(write(false)));
/// Only a large segment has an index file, and only a second abort moves aborts out of the checkpoint.
static INDEXED: LazyLock<Sound> = LazyLock::new(|| block_on(write(true)));

/// Two epochs, an idempotent producer, transactions that abort, and one that stays open.
fn batch(offset: i64, is_indexed: bool) -> Vec<u8> {
    let time = Timestamp(START_MS + offset);
    let (id, base_sequence) = match offset {
        3 => (2, 0),
        4 if is_indexed => (4, 0),
        10 => (3, 0),
        0..3 => (1, offset as i32),
        _ => (-1, -1),
    };
    let (producer_id, producer_epoch) = (ProducerId(id), if id < 0 { -1 } else { 0 });
    let options = BatchOptions {
        producer_id,
        producer_epoch,
        base_sequence,
        transactional: id > 1,
        ..BatchOptions::default()
    };
    let mut builder = BatchBuilder::new(options);
    let value_bytes = if is_indexed && offset == 7 { 129 << 10 } else { 8 };
    builder.push(time, Some(b"key"), Some(&vec![b'v'; value_bytes]), &[]);
    let abort = |id| Marker {
        producer: Producer { id: ProducerId(id), epoch: 0 },
        outcome: Outcome::Abort,
        coordinator_epoch: 0,
    };
    let bytes = match offset {
        5 => abort(2).to_batch(time),
        6 if is_indexed => abort(4).to_batch(time),
        _ => builder.finish(),
    };
    let batch = Batch::parse(&bytes).unwrap();
    let mut header = batch.header();
    header.set_base_offset(Offset(offset));
    header.set_leader_epoch(LeaderEpoch(i32::from(offset > 6)));
    [header.as_bytes(), batch.body()].concat()
}

async fn open(env: &Env) -> Option<(Arc<LogDirectory>, Arc<Log>)> {
    let settings = DirectoryConfig { aborts_per_file: 1, ..DirectoryConfig::default() };
    let directory = LogDirectory::open(env, Path::new("/data"), NodeId(1), settings).await.ok()?;
    let id = LogId { partition: TopicPartition::new("t", 0), topic_id: TOPIC };
    let config = LogConfig { segment_bytes: 400, ..LogConfig::default() };
    let log = directory.open_log(id, Arc::new(config)).await.ok()?;
    Some((directory, log))
}

fn tier(env: Env, store: Arc<MemoryStore>) -> Arc<Tier> {
    let config = TierConfig {
        cache_bytes: 1 << 20,
        max_pending_reads: 4,
        copy_bytes_per_second: None,
        fetch_bytes_per_second: None,
    };
    Tier::new(env, store, config)
}

async fn write(is_indexed: bool) -> Sound {
    let (machine, store) = (Machine::new(1), Arc::new(MemoryStore::default()));
    let all = Vec::from_iter((0..END).map(|offset| batch(offset, is_indexed)));
    let (flushed, tail) = all.split_at(FLUSHED as usize);
    let append = async |log: &Log, some: &[Vec<u8>]| {
        for batch in some {
            log.append_replicated(&Bytes::copy_from_slice(batch), EPOCH).await.unwrap();
        }
    };

    let (directory, log) = open(&machine.env()).await.unwrap();
    append(&log, flushed).await;
    log.note_committed(Offset(FLUSHED));
    let home = Home::new(TOPIC, TOPIC, 0);
    let mut archive =
        Archive::open(&tier(machine.env(), store.clone()), home.clone(), EPOCH, None).await.unwrap();
    let label = Label { topic: "t".into(), partitions: 1, ..Label::default() };
    let draft = archive.upload(&log, Offset(0)..Offset(FLUSHED), Offset(0), &label).await.unwrap();
    directory.close().await.unwrap();
    drop((directory, log));

    let (_directory, log) = open(&machine.env()).await.unwrap();
    append(&log, tail).await;
    let with_contents = |path: &Path| (path.to_str().unwrap().to_owned(), machine.disk.contents(path));
    // The space that a directory sets aside is large, and is never read.
    let is_read = |(name, contents): &(String, Vec<u8>)| name.contains("t-0") || contents.len() < 1000;
    let folder: Files = machine.disk.files().iter().map(|path| with_contents(path)).filter(is_read).collect();
    let has = |extension| folder.iter().any(|(name, _)| name.ends_with(extension));
    assert!(has(".checkpoint") && [".aborted", ".sparseindex"].map(has) == [is_indexed; 2]);
    Sound {
        folder,
        bucket: store.objects().into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect(),
        pointer: Pointer { home, manifest: draft.summary().manifest.clone() },
        batches: all,
    }
}

fn damaged(files: &Files, input: &[u8], is_mended: bool) -> Option<Files> {
    let mut files = damage::apply(files.clone(), input)?;
    if is_mended {
        damage::mend(&mut files);
    }
    Some(files)
}

/// Only whole batches with good checksums are served, and unless those were mended, only what was written at their
/// offsets. Returns whether there are any.
fn check_served(sound: &Sound, bytes: &[u8], is_mended: bool) -> bool {
    let mut size = 0;
    for batch in batches(bytes).map(Result::unwrap) {
        batch.verify_checksum().unwrap();
        size += batch.size();
        if !is_mended {
            let written = Batch::parse(&sound.batches[batch.base_offset().0 as usize]).unwrap();
            assert!(batch.max_timestamp() == written.max_timestamp() && batch.body() == written.body());
        }
    }
    assert_eq!(size, bytes.len());
    size > 0
}

/// Accepted if every record is there.
fn folder(sound: &Sound, input: &[u8], is_mended: bool) -> Option<()> {
    let machine = Machine::new(1);
    let fs = machine.disk.fs();
    fs.create_dir_all(Path::new("/data/t-0")).unwrap();
    for (name, contents) in damaged(&sound.folder, input, is_mended)? {
        fs.replace(Path::new(&name), &contents).unwrap();
    }
    block_on(async {
        let (directory, log) = open(&machine.env()).await?;
        let (end, mut is_whole) = (log.offsets().end, true);
        for offset in (0..END).map(Offset) {
            let read = log.read_bytes(offset, end, 1).await;
            is_whole &= read.is_ok_and(|bytes| check_served(sound, &bytes, is_mended));
        }
        drop(log.read_committed(Offset(0), log.last_stable(end), 1000, true).await);
        drop(log.offset_for_time(Timestamp(START_MS + 8)).await);
        directory.close().await.ok()?;
        drop((directory, log));

        let (_directory, log) = open(&machine.env()).await.expect("a log that was closed opens again");
        assert_eq!(log.offsets().end, end, "a second recovery changes nothing");
        is_whole.then_some(())
    })
}

/// Accepted if every record is there, and a log can begin where they end.
fn bucket(input: &[u8], is_mended: bool) -> Option<()> {
    let (sound, env, store) = (&*SMALL, Machine::new(1).env(), Arc::new(MemoryStore::default()));
    let (pointer, all) = (&sound.pointer, Offset(0)..Offset(FLUSHED));
    block_on(async {
        for (name, contents) in damaged(&sound.bucket, input, is_mended)? {
            store.put(&name, contents.into()).await.unwrap();
        }
        let (tier, mut is_whole) = (tier(env.clone(), store), true);
        drop(tier.catalogue().await);
        is_whole &= tier.confirm(pointer, all.clone()).await.is_ok();
        for offset in [0, 4, FLUSHED - 1].map(Offset) {
            let read = tier.read(pointer, offset..all.end, 200, true).await;
            is_whole &= read.is_ok_and(|fetched| check_served(sound, &fetched.batches, is_mended));
        }
        drop(tier.offset_for_time(pointer, all, Timestamp(START_MS + 8)).await);
        let (end, snapshot) = tier.snapshot(pointer).await.ok()?;
        open(&env).await.unwrap().1.restart_from(end, snapshot).await.ok()?;
        is_whole.then_some(())
    })
}
