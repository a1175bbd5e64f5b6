//! Replacing a lost quorum, in the directories of a node that is not running.

use std::path::PathBuf;

use kasen_env::Env;
use kasen_metadata::{QUORUM_FOLDER, QuorumConfig, Recovery, RecoveryError};
use kasen_settings::Settings;
use kasen_wire::{NodeId, Uuid};

use crate::StartError;
use crate::directories::Directories;

#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    #[error(
        "only a controller can hold a quorum; use the settings of a node with that role in process.roles"
    )]
    NotController,
    #[error(transparent)]
    Directories(#[from] StartError),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
}

/// Holds the locks of the node's directories. Its calls block, as there is nothing else to serve.
pub struct PlannedRecovery {
    pub plan: Recovery,
    env: Env,
    config: QuorumConfig,
    metadata_dir: PathBuf,
    directories: Directories,
}

impl PlannedRecovery {
    /// `copies` are other nodes' metadata directories, or the quorum's folders from within them.
    pub async fn new(
        env: Env,
        settings: &Settings,
        copies: &[PathBuf],
    ) -> Result<PlannedRecovery, RecoverError> {
        if !settings.is_controller {
            return Err(RecoverError::NotController);
        }
        let directories = Directories::open_used(&env, settings).await?;
        let metadata_dir = settings.metadata_log_dir.clone();
        // A wiped directory gets its id only if the plan is carried out, and the address is noted at the start.
        let config = QuorumConfig {
            cluster_id: settings.cluster_id.clone(),
            member_of: directories.cluster().map(|cluster| cluster.founding_id),
            ..QuorumConfig::new(metadata_dir.join(QUORUM_FOLDER), NodeId(settings.node_id), Uuid::ZERO)
        };
        let folder = |copy: &PathBuf| {
            Some(copy.join(QUORUM_FOLDER))
                .filter(|folder| env.fs.list(folder).is_ok())
                .unwrap_or(copy.clone())
        };
        let plan = Recovery::plan(&env, &config, &Vec::from_iter(copies.iter().map(folder)))?;
        Ok(PlannedRecovery { plan, env, config, metadata_dir, directories })
    }

    /// Returns where the node's former journal is kept, if it had one.
    pub async fn carry_out(mut self) -> Result<Option<PathBuf>, RecoverError> {
        self.config.directory_id = self.directories.open(&self.metadata_dir).await?.identity().directory_id;
        Ok(self.plan.carry_out(&self.env, &self.config)?)
    }
}
