//! The controller's rules, and the quorum on a simulated disk.

mod decisions;
mod quorum;
mod steps;
