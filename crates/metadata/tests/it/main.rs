//! The controller's rules, and the quorum on a simulated disk.

mod access;
mod balance;
mod board;
mod brokers;
mod decisions;
mod elections;
mod features;
mod model_replicas;
mod network;
mod placement;
mod quorum;
mod reassignment;
mod steps;
mod tiers;
