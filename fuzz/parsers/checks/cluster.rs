//! The state that a cluster keeps of itself: the metadata journal, and the records of internal topics.

use std::path::Path;
use std::time::Duration;

use crc_fast::crc32_iscsi;
use kasen_coordinator::{Record, transactions};
use kasen_env::Env;
use kasen_env::sim::Machine;
use kasen_metadata::{JOURNAL_FILE, MetadataRecord, QuorumConfig, Recovery, RecoveryError};
use kasen_streams::Windowed;
use kasen_streams::codec::{self, Codec, WindowedKey};
use kasen_wire::{NodeId, Uuid};

use super::{Target, counted};

pub const TARGET: Target = Target {
    name: "cluster",
    parsers: &[
        (b'j', journal),
        (b'f', journal_frames),
        (b'm', metadata_records),
        (b'g', group_record),
        (b't', transaction_record),
        (b'w', windowed_key),
    ],
};

fn node_with(journal: &[u8]) -> (Env, QuorumConfig) {
    let (env, folder) = (Machine::new(1).env(), Path::new("/metadata"));
    env.fs.create_dir_all(folder).unwrap();
    env.fs.replace(&folder.join(JOURNAL_FILE), journal).unwrap();
    (env, QuorumConfig::new(folder.into(), NodeId(1), Uuid([1; 16])))
}

/// What is left of a journal is refused, or holds what a node once had, which can then be written anew.
fn journal(input: &[u8]) -> Option<()> {
    let (env, config) = node_with(input);
    let recovery = Recovery::plan(&env, &config, &[]).ok()?;
    let cluster_id = recovery.image.cluster_id().to_owned();
    recovery.carry_out(&env, &config).ok()?;
    assert_eq!(Recovery::plan(&env, &config, &[]).unwrap().image.cluster_id(), cluster_id);
    Some(())
}

/// With their checksums mended, frames are decoded but not applied: a record that breaks the metadata's invariants
/// stops a node by design. So the first frame, whose snapshot is applied at once, is not mended, and the node belongs
/// to another cluster.
fn journal_frames(input: &[u8]) -> Option<()> {
    const HEADER_BYTES: usize = 12;
    // A journal of format 1 is applied to learn its cluster.
    input.strip_prefix(b"KASENQRM").filter(|rest| !rest.starts_with(&[0, 0, 0, 1]))?;
    let (mut file, mut start) = (input.to_vec(), HEADER_BYTES);
    while let Some(length) = file.get(start..).and_then(|rest| rest.first_chunk()) {
        let end = start + HEADER_BYTES + u32::from_be_bytes(*length) as usize;
        let Some(payload) = file.get(start + HEADER_BYTES..end) else { break };
        if start > HEADER_BYTES {
            let checksum = crc32_iscsi(payload).to_be_bytes();
            let covered = [&(start as u64).to_be_bytes()[..], length, &checksum].concat();
            file[start + 4..start + 8].copy_from_slice(&checksum);
            file[start + 8..start + 12].copy_from_slice(&crc32_iscsi(&covered).to_be_bytes());
        }
        start = end;
    }
    let (env, mut config) = node_with(&file);
    config.member_of = Some(Uuid(*b"\xf1\x5c\x93\x07\xae\x68\xd4\x2b\x79\xc0\x1e\xb5\x4a\xe7\x36\x8d"));
    matches!(Recovery::plan(&env, &config, &[]), Err(RecoveryError::Foreign(_))).then_some(())
}

fn metadata_records(input: &[u8]) -> Option<()> {
    let recoded = |bytes: &[u8]| {
        postcard::from_bytes::<Vec<MetadataRecord>>(bytes).ok().map(|it| postcard::to_stdvec(&it).unwrap())
    };
    let written = recoded(input)?;
    assert_eq!(recoded(&written), Some(written));
    Some(())
}

/// Without a value it is a tombstone.
fn key_and_value(input: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    counted(input).map(|(key, value)| (key, Some(value).filter(|value| !value.is_empty())))
}

type Stored = (Vec<u8>, Option<Vec<u8>>);

/// A record that has been written once is read and written again without a change.
fn rewritten(input: &[u8], recode: fn(&[u8], Option<&[u8]>) -> Option<Stored>) -> Option<()> {
    let (key, value) = key_and_value(input)?;
    let written = recode(key, value)?;
    assert_eq!(recode(&written.0, written.1.as_deref()), Some(written));
    Some(())
}

fn group_record(input: &[u8]) -> Option<()> {
    rewritten(input, |key, value| Record::decode(key, value).ok().map(|it| (it.key(), it.value())))
}

fn transaction_record(input: &[u8]) -> Option<()> {
    rewritten(input, |key, value| {
        transactions::Record::decode(key, value).ok().map(|it| (it.key(), it.value()))
    })
}

fn windowed_key(input: &[u8]) -> Option<()> {
    for windows in [WindowedKey::of_size(codec::Text, Duration::MAX), WindowedKey::of_sessions(codec::Text)] {
        let (key, mut written): (Windowed<String>, _) = (windows.decode(input).ok()?, Vec::new());
        windows.encode(&key, &mut written).unwrap();
        assert_eq!(written, input);
    }
    Some(())
}
