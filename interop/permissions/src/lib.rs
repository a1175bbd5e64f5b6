//! What every request needs in ACLs, as one table that both Kasen and Apache Kafka must obey.
//!
//! Each row is sent in each of its versions: before logging in, as `User:ANONYMOUS`, as a user without ACLs,
//! as users that each lack one ACL, and as a user that has exactly what the row needs.

mod connection;
mod fixtures;
mod grants;
pub mod requests;
mod row;
mod rows;
mod run;

pub use grants::settings;
pub use requests::Scene;
pub use run::{Listeners, Table};
