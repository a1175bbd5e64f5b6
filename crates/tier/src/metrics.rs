//! What the node asks of the store, which is what the store charges for.

use kasen_store::StoreError;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::time::Instant;

type Labels = [(&'static str, &'static str); 1];

#[derive(Clone, Copy)]
pub enum Request {
    Put,
    Get,
    List,
    Delete,
}

impl Request {
    fn labels(self) -> Labels {
        let kind = match self {
            Request::Put => "put",
            Request::Get => "get",
            Request::List => "list",
            Request::Delete => "delete",
        };
        [("kind", kind)]
    }
}

pub struct Metrics {
    requests: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    pub uploaded: Counter,
    pub downloaded: Counter,
}

impl Metrics {
    pub fn new() -> Metrics {
        let (requests, errors, uploaded, downloaded) = Default::default();
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let seconds = Family::new_with_constructor(histogram);
        let metrics = Metrics { requests, errors, seconds, uploaded, downloaded };
        // An alert on a rate needs the zero before the first error.
        for request in [Request::Put, Request::Get, Request::List, Request::Delete] {
            drop(metrics.requests.get_or_create(&request.labels()));
            drop(metrics.errors.get_or_create(&request.labels()));
        }
        metrics
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("kasen_tier_requests", "Requests to the object store", self.requests.clone());
        registry.register(
            "kasen_tier_errors",
            "Requests to the object store that failed",
            self.errors.clone(),
        );
        registry.register(
            "kasen_tier_request_seconds",
            "How long the object store took",
            self.seconds.clone(),
        );
        registry.register(
            "kasen_tier_uploaded_bytes",
            "Bytes written to the object store",
            self.uploaded.clone(),
        );
        registry.register(
            "kasen_tier_downloaded_bytes",
            "Bytes read from the object store",
            self.downloaded.clone(),
        );
    }

    pub async fn measure<T>(
        &self,
        request: Request,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let (labels, began) = (request.labels(), Instant::now());
        self.requests.get_or_create(&labels).inc();
        let outcome = call.await;
        self.seconds.get_or_create(&labels).observe(began.elapsed().as_secs_f64());
        if outcome.is_err() {
            self.errors.get_or_create(&labels).inc();
        }
        outcome
    }
}
