//! Tests of the real binary, one module per subject.

mod harness;

mod applications;
mod architecture;
mod bench;
mod cli;
mod client;
mod cluster;
mod cluster_settings;
mod compaction;
mod compatibility;
mod completions;
mod configs;
mod connections;
mod controller;
mod directories;
mod ephemeral;
mod fetch;
mod groups;
mod http;
mod log;
mod logging;
mod membership;
mod metrics;
mod produce;
mod quorum;
mod quotas;
mod replication;
mod security;
mod setting_effects;
mod settings;
mod shutdown;
mod start;
mod tiering;
mod topics;
mod transactions;
