//! Tests of the stores, through their public interface. `cargo xtask interop tiering` adds real servers.

mod directory;
mod faults;
mod opening;

use std::sync::Arc;

use futures_util::TryStreamExt;
use kasen_store::{Listed, OpenError, Store};

fn open(url: &str, options: &[(&str, &str)]) -> Result<Arc<dyn Store>, OpenError> {
    kasen_store::open(url, &options.iter().map(|&(name, value)| (name.into(), value.into())).collect())
}

async fn listed(store: &dyn Store, folder: &str) -> Vec<Listed> {
    let mut objects: Vec<Listed> = store.list(folder).try_collect().await.unwrap();
    objects.sort();
    objects
}
