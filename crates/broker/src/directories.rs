//! Opening the node's directories, and noticing when one that it used has gone.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kasen_env::Env;
use kasen_log::{IDENTITY_FILE, LogDirectory};
use kasen_metadata::BrokerInfo;
use kasen_settings::Settings;
use kasen_wire::{NodeId, Uuid};

use crate::StartError;
use crate::log_settings::directory_config;

/// A directory without an identity may be the mount point of a missing disk, so it is left untouched
/// until the node knows that it misses none.
pub struct Directories<'a> {
    env: &'a Env,
    settings: &'a Settings,
    opened: BTreeMap<PathBuf, Arc<LogDirectory>>,
}

impl<'a> Directories<'a> {
    /// Opens those that have an identity.
    pub async fn open_used(env: &'a Env, settings: &'a Settings) -> Result<Directories<'a>, StartError> {
        let mut directories = Directories { env, settings, opened: BTreeMap::new() };
        let pool = env.scheduler.blocking_pool("kasen-start", 1);
        for path in paths(settings) {
            let (fs, identity) = (env.fs.clone(), path.join(IDENTITY_FILE));
            let read = pool.run(move || fs.read(&identity)).await;
            if !read.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                directories.open(path).await?;
            }
        }
        Ok(directories)
    }

    pub async fn open(&mut self, path: &Path) -> Result<Arc<LogDirectory>, StartError> {
        if let Some(directory) = self.opened.get(path) {
            return Ok(directory.clone());
        }
        let config = directory_config(self.env, self.settings);
        let directory = LogDirectory::open(self.env, path, NodeId(self.settings.node_id), config).await?;
        self.opened.insert(path.to_owned(), directory.clone());
        Ok(directory)
    }

    /// `log.dirs`, and then `metadata.log.dir` if it is none of them.
    pub async fn open_all(&mut self) -> Result<Vec<Arc<LogDirectory>>, StartError> {
        let mut all = Vec::new();
        for path in paths(self.settings) {
            all.push(self.open(path).await?);
        }
        Ok(all)
    }

    /// The path of each open entry of `log.dirs`, by its id.
    pub fn for_logs(&self) -> BTreeMap<Uuid, String> {
        let open = self.settings.log_dirs.iter().filter_map(|path| self.opened.get(path));
        open.map(|directory| (directory.identity().directory_id, directory.path().display().to_string()))
            .collect()
    }

    /// An empty quorum would found a new cluster, to which the old one's logs would be unknown.
    pub async fn refuse_second_founding(&self, quorum_dir: &Path) -> Result<(), StartError> {
        let Some(member) = self.opened.values().find(|directory| directory.identity().cluster.is_some())
        else {
            return Ok(());
        };
        let (fs, path) = (self.env.fs.clone(), quorum_dir.to_owned());
        let listing = member.pool().run(move || fs.list(&path)).await;
        if listing.map_or_else(
            |error| error.kind() == ErrorKind::NotFound,
            |files| files.iter().all(|file| file.name.ends_with(".tmp")),
        ) {
            return Err(StartError::MetadataMissing {
                directory: member.path().to_owned(),
                expected: quorum_dir.to_owned(),
            });
        }
        Ok(())
    }

    /// The partitions of a directory that has gone would start again empty, at offset 0.
    pub fn refuse_loss(&self, last_run: &BrokerInfo) -> Result<(), StartError> {
        let present = self.for_logs();
        let is_abandoned = |id: &Uuid| self.settings.abandoned_log_dirs.contains(&id.to_string());
        if let Some((&id, path)) = present.iter().find(|(id, _)| is_abandoned(id)) {
            return Err(StartError::AbandonedDirectoryPresent { path: path.clone(), id });
        }
        let gone = last_run.log_directories.iter().filter(|(id, _)| !present.contains_key(id));
        if let Some((&id, path)) = gone.clone().find(|(id, _)| !is_abandoned(id)) {
            return Err(StartError::DirectoryMissing { path: path.clone(), id });
        }
        for (id, path) in gone {
            tracing::warn!(%id, path, "gave up a log directory; its partitions start again empty");
        }
        Ok(())
    }
}

fn paths(settings: &Settings) -> impl Iterator<Item = &PathBuf> {
    let metadata = Some(&settings.metadata_log_dir).filter(|path| !settings.log_dirs.contains(path));
    settings.log_dirs.iter().chain(metadata)
}
