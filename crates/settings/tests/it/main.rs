//! Tests of the settings, through their public interface.

mod catalogue;
mod changes;
mod cluster;
mod container;
mod describe;
mod groups;
mod loading;
mod properties;
mod providers;
mod reference;
mod security;
mod tiering;

use kasen_settings::{Notice, Overrides, Settings, Sources};

fn settings(pairs: &[(&str, &str)]) -> Settings {
    Settings::from_pairs(pairs).unwrap()
}

fn load(file: &str, environment: &[(&str, &str)]) -> (Settings, Vec<Notice>) {
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Settings::load(&Sources { file: file.into(), environment, overrides: Vec::new() }).unwrap()
}

fn listeners(settings: &Settings) -> Vec<String> {
    let listeners = settings.listeners.iter();
    listeners
        .map(|at| {
            format!(
                "{} {} as {}{}",
                at.name,
                at.bind,
                at.advertised,
                if at.is_controller { " *" } else { "" }
            )
        })
        .collect()
}

fn stored(pairs: &[(&str, &str)]) -> Overrides {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Seeded, so that every run tries the same cases.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
