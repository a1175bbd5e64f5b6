//! Where state is restored from, and what happens when that is damaged.

use std::fs;
use std::path::Path;

use kasen_client::{ConfigChange, Resource};

use super::*;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files =
        Vec::from_iter(paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }));
    files.sort();
    files
}

fn flip(file: &Path, place: fn(usize) -> usize) {
    let mut bytes = fs::read(file).unwrap();
    let at = place(bytes.len());
    bytes[at] ^= 0x10;
    fs::write(file, bytes).unwrap();
}

/// Leaves the sums of 0..100 in a snapshot, and those to 120 on the disk of instance `a`.
async fn with_snapshot() -> Lab {
    let lab = Lab::new(1).await;
    let application = lab.run_sums(lab.config_with_store("a"), 0..100).await;
    application.snapshot().await.unwrap();
    lab.feed(100..120).await;
    lab.await_sums(0..120).await;
    application.stop().await.unwrap();
    lab
}

#[tokio::test]
async fn state_comes_from_the_disk_or_a_snapshot_or_else_the_changelog() {
    let lab = with_snapshot().await;
    let logged = async || lab.read("app-in-changelog", Isolation::ReadCommitted).await.len() as u64;
    let mut in_memory = lab.config_with_store("memory");
    in_memory.storage = Storage::Memory;
    let cases = [
        (lab.config_with_store("a"), false),
        (lab.config_with_store("empty"), true),
        (in_memory, true),
        (lab.config("bare"), false),
    ];
    for (first, (config, uses_snapshot)) in (120..).step_by(20).zip(cases) {
        let (before, address) = (logged().await, config.address.clone());
        let application = lab.run_sums(config, first..first + 20).await;
        let (from_snapshot, from_changelog) = restored(&application);
        assert_eq!(from_snapshot, if uses_snapshot { KEYS as u64 + 1 } else { 0 }, "{address}");
        match &*address {
            "a" => assert_eq!(from_changelog, 0),
            "bare" => assert_eq!(from_changelog, before),
            _ => assert!((1..before).contains(&from_changelog), "{address}"),
        }
        application.stop().await.unwrap();
    }
}

#[tokio::test]
async fn damaged_local_state_is_restored() {
    let lab = Lab::new(1).await;
    lab.run_sums(lab.config("a"), 0..20).await.stop().await.unwrap();
    type Damage = (&'static str, fn(&Path));
    let damages: [Damage; 5] = [
        ("tables", |file| flip(file, |_| 100)),
        ("tables", |file| fs::write(file, &fs::read(file).unwrap()[..200]).unwrap()),
        ("tables", |file| fs::remove_file(file).unwrap()),
        ("current", |file| fs::write(file, "").unwrap()),
        ("state-1", |file| fs::write(file, "rubbish").unwrap()),
    ];
    for (first, (part, damage)) in (20..).step_by(20).zip(damages) {
        let victims = Vec::from_iter(
            files(&lab.path("a")).into_iter().filter(|file| file.iter().any(|name| name == part)),
        );
        assert!(!victims.is_empty(), "there is no {part}");
        victims.iter().for_each(|file| damage(file));
        let application = lab.run_sums(lab.config("a"), first..first + 20).await;
        assert!(restored(&application).1 > 0, "{part}");
        application.stop().await.unwrap();
    }
}

#[tokio::test]
async fn damage_that_shows_only_when_a_key_is_read_is_restored_too() {
    let lab = Lab::new(1).await;
    let feed =
        async || lab.send((0..3000).map(|number| (None, "in", format!("key {number}"), "1".into(), 0))).await;
    feed().await;
    let application = start(sums(), lab.config("a")).await;
    await_equal(3000, async || lab.committed("in").await).await;
    application.stop().await.unwrap();
    flip(
        &files(&lab.path("a"))
            .into_iter()
            .filter(|file| file.iter().any(|it| it == "tables"))
            .max_by_key(|it| it.metadata().unwrap().len())
            .unwrap(),
        |size| size / 2,
    );

    let application = start(sums(), lab.config("a")).await;
    await_running(&application, 1).await;
    assert_eq!(restored(&application), (0, 0));
    feed().await;
    await_equal(BTreeMap::from_iter((0..3000).map(|it| (format!("key {it}"), vec![1, 2]))), async || {
        lab.history("out").await
    })
    .await;
    assert!(restored(&application).1 >= 3000);
}

#[tokio::test]
async fn a_damaged_snapshot_gives_way_to_the_changelog() {
    type Damage = (&'static str, fn(&Path));
    let damages: [Damage; 4] = [
        ("0", |file| flip(file, |size| size - 9)),
        ("0", |file| fs::remove_file(file).unwrap()),
        ("0", |file| _ = fs::copy(file.with_file_name("manifest"), file).unwrap()),
        ("manifest", |file| flip(file, |size| size - 9)),
    ];
    for (name, damage) in damages {
        let lab = with_snapshot().await;
        files(&lab.path("store")).iter().filter(|file| file.ends_with(name)).for_each(|file| damage(file));
        let application = lab.run_sums(lab.config_with_store("b"), 120..140).await;
        assert_eq!(restored(&application).0, 0, "{name}");
    }
}

#[tokio::test]
async fn state_that_may_have_missed_deletions_is_not_used() {
    let lab = with_snapshot().await;
    let changelog = Resource::Topic("app-in-changelog".into());
    lab.admin().alter_config(&changelog, &[ConfigChange::set("delete.retention.ms", "1")]).await.unwrap();
    let application = lab.run_sums(lab.config_with_store("a"), 120..140).await;
    let (from_snapshot, from_changelog) = restored(&application);
    assert!(from_snapshot == 0 && from_changelog > KEYS as u64);
}

#[tokio::test]
async fn snapshots_taken_amid_the_work_restore_exactly_and_only_two_are_kept() {
    let lab = Lab::new(1).await;
    let mut config = lab.config_with_store("a");
    config.snapshots.as_mut().unwrap().interval = ms(1);
    let (application, mut fed, mut taken) =
        (start(sums(), config).await, 0, std::collections::BTreeSet::new());
    let manifests = || files(&lab.path("store")).into_iter().filter(|file| file.ends_with("manifest"));
    until("five snapshots", async || {
        lab.feed(fed..fed + 10).await;
        fed += 10;
        let folders = fs::read_dir(lab.path("store/app/snapshots")).into_iter().flatten().flatten();
        taken.extend(
            folders
                .flat_map(|topic| fs::read_dir(topic.path().join("0")))
                .flatten()
                .flatten()
                .map(|it| it.path()),
        );
        (taken.len() >= 5).then_some(()).ok_or(taken.len())
    })
    .await;
    lab.await_sums(0..fed).await;
    application.snapshot().await.unwrap();
    application.stop().await.unwrap();
    assert!((2..=3).contains(&manifests().count()));
    assert!(restored(&lab.run_sums(lab.config_with_store("b"), fed..fed + 20).await).0 > 0);
}

#[tokio::test]
async fn a_store_that_fails_holds_up_no_work() {
    let lab = Lab::new(1).await;
    fs::write(lab.path("store/app"), "a file is in the way").unwrap();
    let application = lab.run_sums(lab.config_with_store("a"), 0..20).await;
    assert!(matches!(application.snapshot().await, Err(Error::Snapshot(_))));
    application.stop().await.unwrap();
    lab.run_sums(lab.config_with_store("b"), 20..40).await;
}

#[tokio::test]
async fn a_changelog_that_was_deleted_stops_the_application_until_it_is_reset() {
    let lab = with_snapshot().await;
    lab.admin().delete_topic("app-in-changelog").await.unwrap();
    lab.create("app-in-changelog", 1).await;
    let error = Application::start(sums(), lab.config("a")).await.unwrap_err();
    assert_mentions(&error.to_string(), &["app-in-changelog has been deleted"]);

    kasen_streams::reset(&lab.config_with_store("a")).await.unwrap();
    lab.admin().delete_topic("out").await.unwrap();
    assert_eq!(
        Vec::from_iter(
            lab.admin().list_topics().await.unwrap().into_iter().filter(|it| !it.internal).map(|it| it.name)
        ),
        ["in"]
    );
    assert_eq!(files(&lab.path("store")), [""; 0].map(PathBuf::from));
    lab.run_sums(lab.config_with_store("a"), 120..140).await;
}

#[tokio::test]
async fn work_goes_on_when_the_broker_comes_back() {
    let mut lab = Lab::new(2).await;
    let _application = lab.run_sums(lab.config("a"), 0..50).await;
    lab.node.kill();
    lab.node.restart();
    lab.feed(50..100).await;
    lab.await_sums(0..100).await;
}
