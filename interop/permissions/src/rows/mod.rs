//! The table. An API that has two ways in has a row for each.

mod admin;
mod groups;
mod records;
mod transactions;

use crate::row::Row;

pub fn all() -> Vec<Row> {
    let parts = [records::rows(), groups::rows(), transactions::rows(), admin::topics(), admin::settings()];
    parts.into_iter().chain([admin::nodes(), admin::users()]).flatten().collect()
}
