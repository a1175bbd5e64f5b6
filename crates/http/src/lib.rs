//! Internal to Kasen: the HTTP server. It serves whatever routes it is given, behind one login.

mod browser;
mod gate;
mod health;
mod login;
mod routes;
mod server;

pub use gate::{Gate, Proof, Rejection, Rights, Visitor};
pub use health::{Health, health_routes};
pub use routes::{Access, Route, Routes, error_response};
pub use server::{BindError, Hold, Limits, Server, Tenure};
