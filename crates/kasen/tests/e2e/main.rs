//! Tests of the real binary, one module per subject.

mod harness;

mod architecture;
mod bench;
mod cli;
mod client;
mod cluster;
mod compatibility;
mod completions;
mod configs;
mod connections;
mod directories;
mod ephemeral;
mod fetch;
mod groups;
mod http;
mod log;
mod logging;
mod metrics;
mod produce;
mod setting_effects;
mod settings;
mod shutdown;
mod start;
mod topics;
