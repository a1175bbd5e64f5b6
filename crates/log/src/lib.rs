//! Internal to Kasen: partitions on disk.
