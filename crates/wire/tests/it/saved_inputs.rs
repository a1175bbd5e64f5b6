//! Replays the inputs that are kept in `fuzz/saved`.

use std::fs;
use std::path::Path;

use crate::any_input;

fn replay(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/saved").join(target);
    let inputs: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!inputs.is_empty(), "{} is empty", folder.display());
    for input in inputs {
        println!("{}", input.display());
        check(&fs::read(input).unwrap());
    }
}

#[test]
fn codec() {
    replay("codec", any_input::codec);
}

#[test]
fn batch() {
    replay("batch", any_input::batch);
}
