//! Internal to Kasen: Kafka's messages, record batches and error codes.

mod ids;

pub use ids::*;
