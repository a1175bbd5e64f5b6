//! Sends Kasen and Apache Kafka the same requests and compares the answers.

fn main() {}
