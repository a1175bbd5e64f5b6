//! Internal to Kasen: the commands that talk to a cluster.
