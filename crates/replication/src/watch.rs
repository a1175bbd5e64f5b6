//! Waiting for news from any of several replicas.

use std::sync::Arc;

use tokio::sync::Notify;

use crate::Replica;

/// Watches replicas until it is dropped.
pub struct Watch {
    news: Arc<Notify>,
    replicas: Vec<Arc<Replica>>,
}

impl Watch {
    /// Look at the replicas again after this call: what happened before it is not reported.
    pub fn new(replicas: Vec<Arc<Replica>>) -> Watch {
        let news = Arc::new(Notify::new());
        for replica in &replicas {
            replica.add_watcher(news.clone());
        }
        Watch { news, replicas }
    }

    /// Resolves once a high watermark, log start or role has changed since the last call. Cancel-safe.
    pub async fn changed(&self) {
        self.news.notified().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for replica in &self.replicas {
            replica.remove_watcher(&self.news);
        }
    }
}
