//! Tests of the settings, through their public interface.

mod catalogue;
mod changes;
mod describe;
mod loading;
mod properties;
mod reference;

use kasen_settings::{Overrides, Settings};

fn settings(pairs: &[(&str, &str)]) -> Settings {
    Settings::from_pairs(pairs).unwrap()
}

fn stored(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Seeded, so that every run tries the same cases.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
