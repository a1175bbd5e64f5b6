//! Internal to Kasen: the HTTP server. It serves whatever routes it is given.

mod health;
mod server;

pub use health::{Health, health_routes};
pub use server::{BindError, Limits, Server};
