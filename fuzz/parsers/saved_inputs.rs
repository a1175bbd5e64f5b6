//! Replays the inputs that are kept in `fuzz/saved`. Those whose names begin with `valid` must be accepted.

mod checks;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use checks::TARGETS;

fn saved(folder: &str) -> Vec<(String, PathBuf)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../saved").join(folder);
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).collect()
}

#[test]
fn saved_inputs_pass_and_each_parser_has_a_valid_one() {
    for target in TARGETS {
        let mut seeded = BTreeSet::new();
        for (name, path) in saved(target.name) {
            println!("{}", path.display());
            let input = fs::read(path).unwrap();
            let is_accepted = target.check(&input);
            if name.starts_with("valid") {
                assert!(is_accepted, "{}/{name} is refused", target.name);
                seeded.insert(input[0]);
            }
        }
        for (letter, _) in target.parsers {
            assert!(
                seeded.contains(letter),
                "{} needs a valid input for {}",
                target.name,
                char::from(*letter)
            );
        }
    }
}

#[test]
fn each_folder_has_a_target() {
    let folders = BTreeSet::from_iter(saved("").into_iter().map(|(name, _)| name));
    // kasen-wire replays the first two.
    let names = ["batch", "codec"].into_iter().chain(TARGETS.iter().map(|target| target.name));
    assert_eq!(folders, names.map(str::to_owned).collect());
}
