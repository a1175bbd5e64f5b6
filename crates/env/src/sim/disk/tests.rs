use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::{Crash, Operation, SimDisk};
use crate::{File, OpenMode};

fn path(text: &str) -> &Path {
    Path::new(text)
}

/// A disk that durably holds `/file`, and that file, open.
fn disk_with(seed: u64, contents: &[u8]) -> (SimDisk, Arc<dyn File>) {
    let disk = SimDisk::new(seed);
    disk.fs().replace(path("/file"), contents).unwrap();
    let file = disk.fs().open(path("/file"), OpenMode::Existing).unwrap();
    (disk, file)
}

fn outcomes<T: Ord>(scenario: impl Fn(u64) -> T) -> BTreeSet<T> {
    (0..200).map(scenario).collect()
}

#[test]
fn a_kill_keeps_writes_but_ends_handles_and_locks() {
    let (disk, file) = disk_with(0, b"old");
    let fs = disk.fs();
    let stale_lock = fs.lock(path("/lock")).unwrap();
    assert_eq!(fs.lock(path("/lock")).err().unwrap().kind(), ErrorKind::WouldBlock);
    file.write_all_at(&[b"+", b"new"], 3).unwrap();

    disk.crash(Crash::Kill);
    assert!(file.write_all_at(&[b"late"], 0).is_err() && fs.remove_file(path("/file")).is_err());
    assert_eq!(disk.contents("/file"), b"old+new");
    assert!(!disk.is_synced("/file"));
    assert_eq!(disk.counters().open_files, 0);

    let _lock = disk.fs().lock(path("/lock")).unwrap();
    drop(stale_lock);
    assert!(disk.fs().lock(path("/lock")).is_err());
}

#[test]
fn a_power_loss_keeps_synced_bytes_and_may_do_anything_to_the_rest() {
    let seen = outcomes(|seed| {
        let (disk, file) = disk_with(seed, &[1; 700]);
        file.write_all_at(&[&[2; 2000]], 700).unwrap();
        disk.crash(Crash::PowerLoss);
        let left = disk.contents("/file");
        let (synced, tail) = left.split_at(700);
        assert_eq!(synced, [1; 700]);
        let outcome = match tail {
            [] => "lost",
            _ if tail == [2; 2000] => "kept",
            _ if tail.windows(2).any(|pair| pair == [0, 2]) => "reordered",
            [.., 0] => "padded",
            _ => "cut",
        };
        assert_eq!(disk.counters().torn_files == 0, matches!(outcome, "lost" | "kept"));
        outcome
    });
    assert_eq!(seen, ["cut", "kept", "lost", "padded", "reordered"].into());
}

#[test]
fn unsynced_names_survive_independently() {
    let seen = outcomes(|seed| {
        let (disk, _) = disk_with(seed, b"x");
        disk.fs().open(path("/new"), OpenMode::Truncate).unwrap().sync().unwrap();
        disk.fs().rename(path("/file"), path("/moved")).unwrap();
        disk.crash(Crash::PowerLoss);
        disk.fs().list(path("/")).unwrap().into_iter().map(|entry| entry.name).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(seen, ["file", "file new", "moved", "moved new"].map(String::from).into());
}

#[test]
fn replacing_a_file_is_atomic_wherever_the_power_fails() {
    let seen = outcomes(|seed| {
        let (disk, _) = disk_with(seed, b"old");
        disk.crash_after(seed % 6, Crash::PowerLoss);
        let is_done = disk.fs().replace(path("/file"), b"newer").is_ok();
        disk.crash(Crash::PowerLoss);
        (is_done, String::from_utf8(disk.contents("/file")).unwrap())
    });
    assert_eq!(seen, [(false, "old".into()), (false, "newer".into()), (true, "newer".into())].into());
}

#[test]
fn a_file_is_only_as_durable_as_its_directories() {
    let survives = |durably: bool| {
        outcomes(|seed| {
            let disk = SimDisk::new(seed);
            let (fs, dir) = (disk.fs(), path("/a/b"));
            if durably { fs.create_dir_durably(dir) } else { fs.create_dir_all(dir) }.unwrap();
            fs.replace(&dir.join("file"), b"x").unwrap();
            disk.crash(Crash::PowerLoss);
            disk.files() == [path("/a/b/file")]
        })
    };
    assert_eq!(survives(true), [true].into());
    assert_eq!(survives(false), [false, true].into());
}

#[test]
fn a_full_disk_takes_part_of_a_write_and_a_removed_file_holds_its_space_until_closed() {
    let (disk, file) = disk_with(0, b"1234");
    disk.set_capacity(Some(6));
    assert_eq!(file.write_all_at(&[b"5678"], 4).unwrap_err().kind(), ErrorKind::StorageFull);

    disk.fs().remove_file(path("/file")).unwrap();
    let mut bytes = [0; 6];
    file.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!(&bytes, b"123456");
    assert_eq!(disk.fs().create_dir_all(path("/dir")).unwrap_err().kind(), ErrorKind::StorageFull);
    drop(file);
    assert_eq!(disk.fs().space(path("/")).unwrap().available, 6);
}

#[test]
fn a_second_sync_does_not_save_what_a_failed_one_lost() {
    let (disk, file) = disk_with(0, b"old");
    file.write_all_at(&[b"new"], 3).unwrap();
    disk.fail_next(Operation::Sync, "file");
    assert!(file.sync().is_err());
    file.sync().unwrap();
    assert_eq!(disk.contents("/file"), b"oldnew");
    disk.evict_cache();
    assert_eq!(disk.contents("/file"), b"old\0\0\0");
}

#[test]
fn evicted_pages_come_back_when_read_with_any_rot() {
    let (disk, file) = disk_with(0, &[0; 5000]);
    disk.flip_byte("/file", 1);
    disk.evict_cache();
    let mut bytes = [0; 2];
    assert!(!file.read_cached_at(&mut bytes, 0));
    file.read_exact_at(&mut bytes, 0).unwrap();
    assert_eq!((bytes, disk.counters().bytes_read), ([0, 0xff], 2));
    assert!(file.is_cached(0..4096) && !file.is_cached(0..4097));
}
