//! Internal to Kasen: cluster state, the controller and the Raft quorum.
