//! Internal to Kasen: the HTTP server. It serves whatever routes it is given, behind one login.

mod browser;
mod finding;
mod gate;
mod health;
mod landing;
mod login;
mod routes;
mod server;
mod session;

pub use finding::{Finding, Severity, Subject, SubjectKind};
pub use gate::{Gate, Proof, Rejection, Rights, Visitor};
pub use health::{Health, health_routes};
pub use landing::LANDING_PAGE;
pub use routes::{Access, Route, Routes, error_response};
pub use server::{BindError, Hold, Limits, Server, Tenure};
pub use session::HasSession;
