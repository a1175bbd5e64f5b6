//! The Apache Kafka platform in one binary.

fn main() {}
