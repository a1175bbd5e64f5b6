//! Internal to Kasen: the web console's files, and the routes that it needs beyond the broker's.

mod pages;

pub use pages::add_routes;
