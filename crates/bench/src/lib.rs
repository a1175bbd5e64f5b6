//! Internal to Kasen: the load generator.
