//! Tests of the real binary, one module per subject.

mod harness;

mod architecture;
mod bench;
mod cluster;
mod completions;
mod configs;
mod ephemeral;
mod http;
mod logging;
mod settings;
mod shutdown;
mod start;
mod topics;
