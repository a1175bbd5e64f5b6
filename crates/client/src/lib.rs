//! A Kafka client: producer, consumer, groups and admin.
