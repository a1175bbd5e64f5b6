//! Storing `sasl.scram.initial.users`, once in the life of a cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use kasen_metadata::{DecoyKey, Image, controller};
use kasen_wire::ApiError;
use kasen_wire::access::{ScramCredential, ScramMechanism};
use serde::{Deserialize, Serialize};

use super::protocol::ControllerRequest;
use crate::{Broker, StartError};

type User = (String, ScramMechanism, ScramCredential);

#[derive(Serialize, Deserialize)]
pub struct CreateFirstUsers(Vec<User>);

impl ControllerRequest for CreateFirstUsers {
    type Answer = ();

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<(), ApiError> {
        let key = DecoyKey(broker.env.random.bytes());
        broker.quorum.decide(|image| controller::create_first_users(image, &self.0, key)).await
    }
}

impl Broker {
    /// Returns once they can log in here, unless the cluster has to wait for another node's upgrade.
    pub(crate) async fn offer_first_users(self: &Arc<Self>, users: Vec<User>) -> Result<(), StartError> {
        if users.is_empty() {
            return Ok(());
        }
        if self.image_shows(|image| !self.is_upgrade_due(image)).await.has_security() {
            return self.store_first_users(&users).await;
        }
        tracing::warn!("sasl.scram.initial.users will be stored once every node is upgraded");
        let broker = self.clone();
        tokio::spawn(self.until_stopped(async move {
            broker.image_shows(Image::has_security).await;
            if let Err(error) = broker.store_first_users(&users).await {
                tracing::error!(%error, "no first user was stored; correct this and restart the node");
            }
        }));
        Ok(())
    }

    async fn store_first_users(&self, users: &[User]) -> Result<(), StartError> {
        if self.quorum.image().users().has_had_any() {
            return Ok(());
        }
        self.insist(|| CreateFirstUsers(users.to_vec())).await.map_err(|error| {
            StartError::FirstUsers(format!("cannot store sasl.scram.initial.users: {}", error.message))
        })?;
        tracing::info!("the cluster has its first SCRAM users");
        Ok(())
    }

    async fn image_shows(&self, condition: impl Fn(&Image) -> bool) -> Arc<Image> {
        let mut images = self.quorum.images();
        loop {
            // Not `wait_for`, whose lock a condition may need.
            let image = images.borrow_and_update().clone();
            if condition(&image) {
                return image;
            } else if images.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}
