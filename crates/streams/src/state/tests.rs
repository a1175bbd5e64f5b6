use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Debug)]
enum Step {
    /// The writes of one record, and whether it succeeds.
    Record(Vec<(u8, Option<u8>)>, bool),
    Commit,
    RollBack,
    Restore(u8, Option<u8>),
    Save {
        evict: bool,
    },
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    let write = || (0..12u8, any::<Option<u8>>());
    prop_oneof![
        8 => (prop::collection::vec(write(), 1..4), prop::bool::weighted(0.8)).prop_map(|(writes, ok)| Step::Record(writes, ok)),
        3 => Just(Step::Commit),
        1 => Just(Step::RollBack),
        2 => write().prop_map(|(key, value)| Step::Restore(key, value)),
        2 => any::<bool>().prop_map(|evict| Step::Save { evict }),
        1 => Just(Step::Restart),
    ]
}

/// Some are too long to be held in line.
fn key(number: u8) -> Key {
    Key::new(&[1, 0, 0, 0, number % 3, number])
        .bytes(&vec![7; usize::from(number) * 5])
        .grouped(KeyGroup(number.into()))
}

fn value(number: u8) -> Value {
    Value::from_elem(number, usize::from(number % 40))
}

fn write(model: &mut Model, number: u8, written: Option<u8>) {
    match written {
        Some(written) => model.insert(key(number).to_vec(), value(written).to_vec()),
        None => model.remove(&key(number)[..]),
    };
}

fn listed(entries: Vec<Entry>) -> Vec<(Vec<u8>, Vec<u8>)> {
    entries.into_iter().map(|entry| (entry.key.to_vec(), entry.value.to_vec())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(9), ..Default::default() })]

    #[test]
    fn every_view_of_the_state_agrees_with_a_map(lanes in 1..4usize, steps in prop::collection::vec(step(), 1..80)) {
        let directory = tempfile::tempdir().unwrap();
        let mut disk = Disk::open(directory.path(), 1 << 20).unwrap();
        let mut open = || State::new(lanes, Some(disk.shelf("task").unwrap())).unwrap();
        let mut state = open();
        let (mut current, mut committed, mut saved) = (Model::new(), Model::new(), Model::new());
        for step in steps {
            if !matches!(step, Step::Record(..) | Step::Commit) {
                state.roll_back();
                current = committed.clone();
            }
            match step {
                Step::Record(writes, succeeds) => {
                    for (number, written) in writes {
                        let mut cache = state.lane_of(&key(number)).write();
                        match (written, cache.scan(&key(number), &key(number).next(), Limit::ONE).unwrap().pop()) {
                            (None, Some(entry)) if number % 2 == 0 => assert!(cache.remove(&entry)),
                            _ => cache.set(key(number), written.map(value)).unwrap(),
                        }
                        if succeeds {
                            write(&mut current, number, written);
                        }
                    }
                    for mut cache in state.lanes.iter().map(RwLock::write) {
                        if succeeds { cache.keep_record() } else { cache.undo_record() }
                    }
                }
                Step::Commit => {
                    for cache in state.read_all() {
                        for change in cache.changes(0) {
                            prop_assert_eq!(committed.remove(&change.key[..]), change.before.map(Vec::from));
                            committed.extend(change.after.map(|after| (change.key.to_vec(), after.to_vec())));
                        }
                    }
                    prop_assert_eq!(&committed, &current, "the changelog must lead to the state");
                    state.commit();
                }
                Step::RollBack => {}
                Step::Restore(number, written) => {
                    state.lane_of(&key(number)).write().restore(&key(number), written.map(value).as_deref());
                    write(&mut committed, number, written);
                    current = committed.clone();
                }
                Step::Save { evict } => {
                    state.save(&Marker::default(), evict).unwrap();
                    saved = committed.clone();
                }
                Step::Restart => {
                    drop(state);
                    (state, current, committed) = (open(), saved.clone(), saved.clone());
                }
            }
            let scanned = state.scan_committed(&[], None, Limit::NONE).unwrap();
            prop_assert_eq!(listed(scanned), Vec::from_iter(committed.clone()));
            let scan = |cache: &RwLock<Cache>| cache.read().scan(&Key::new(&[1]), &Key::new(&[2]), Limit::NONE).unwrap();
            let mut scanned = listed(state.lanes.iter().flat_map(scan).collect());
            scanned.sort();
            prop_assert_eq!(scanned, Vec::from_iter(current.clone()));
            for key in [0, 5, 11].map(key) {
                prop_assert_eq!(state.committed(&key).unwrap().map(|value| value.to_vec()), committed.get(&key[..]).cloned());
                prop_assert_eq!(state.lane_of(&key).write().get(&key).unwrap().map(Vec::from), current.get(&key[..]).cloned());
            }
        }
        state.roll_back();
        (0..12).for_each(|number| state.lane_of(&key(number)).write().restore(&key(number), None));
        state.save(&Marker::default(), false).unwrap();
        prop_assert_eq!(state.memory_bytes(), 0, "every byte that was counted must be given back");
    }

    #[test]
    fn keys_sort_as_their_bytes(a in prop::collection::vec(0..2u8, 0..70), tail in prop::collection::vec(0..2u8, 0..20), shared in 0..70usize) {
        let b = [&a[..shared.min(a.len())], &tail].concat();
        prop_assert_eq!(Key::new(&a).cmp(&Key::new(&b)), a.cmp(&b));
    }
}
