//! The list of routes, and the way from each to the service's thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::extract::{Extension, Path, RawQuery};
use axum::response::Response;
use futures_util::future::BoxFuture;
use kasen_client::{Bytes, Operation};
use kasen_http::{Access, Route, Routes, Visitor};
use tokio_util::sync::CancellationToken;

use crate::call::Call;
use crate::{Refusal, Result, Service, acls, flow, groups, pages, records, skew, topics, users};

type Work = Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

fn to<F: Future<Output = Result<Response>> + Send + 'static>(work: fn(Call) -> F) -> Work {
    Arc::new(move |call| Box::pin(work(call)))
}

fn list() -> Vec<(Route, Work)> {
    const SETTINGS: &str = "/api/v1/topics/{topic}/settings";
    const RECORDS: &str = "/api/v1/topics/{topic}/records";
    const USERS: &str = "/api/v1/users";
    const ACLS: &str = "/api/v1/acls";
    let (get, post, delete) = (Route::get, Route::post, Route::delete);
    let own = Access::AsVisitor;
    let (describe, alter) = (Access::Cluster(Operation::Describe), Access::Cluster(Operation::Alter));
    vec![
        (get(SETTINGS, own, "A topic's settings"), to(topics::settings)),
        (post(SETTINGS, own, "Change them"), to(topics::change_settings)),
        (post("/api/v1/topics/{topic}/partitions", own, "Add partitions"), to(topics::add_partitions)),
        (delete("/api/v1/topics/{topic}", own, "Delete a topic"), to(topics::delete)),
        (get(RECORDS, own, "Some of a topic's records"), to(records::browse)),
        (get("/api/v1/topics/{topic}/records/export", own, "The same as a file"), to(records::export)),
        (post(RECORDS, own, "Produce a record"), to(records::produce)),
        (post("/api/v1/topics/{topic}/records/resend", own, "Send a dead letter again"), to(records::resend)),
        (get("/api/v1/topics/{topic}/skew", own, "How its records spread, and why"), to(skew::report)),
        (get("/api/v1/group/members", own, "The members of the group ?id="), to(groups::members)),
        (post("/api/v1/group/reset", own, "Move its offsets"), to(groups::reset)),
        (delete("/api/v1/group", own, "Delete it"), to(groups::delete)),
        (get("/api/v1/flow", own, "How data flows from sources to consumers"), to(flow::graph)),
        (get(USERS, describe, "The users that have SCRAM passwords"), to(users::list)),
        (post(USERS, alter, "Create one, or change its password"), to(users::set_password)),
        (delete(USERS, alter, "Delete the user ?name="), to(users::delete)),
        (get(ACLS, describe, "The ACLs"), to(acls::list)),
        (post(ACLS, alter, "Create one"), to(acls::create)),
        (post("/api/v1/acls/delete", alter, "Delete one"), to(acls::delete)),
    ]
}

impl Service {
    pub fn add_routes(self: &Arc<Self>, routes: Routes) -> Routes {
        list().into_iter().fold(pages::add_routes(routes), |routes, (route, work)| {
            let (service, only_reads) = (self.clone(), route.method.is_safe());
            let handler = move |Extension(visitor): Extension<Visitor>,
                                path: std::result::Result<Path<BTreeMap<String, String>>, PathRejection>,
                                RawQuery(query): RawQuery,
                                body: std::result::Result<Bytes, BytesRejection>| async move {
                let call = Call {
                    node: service.node()?,
                    visitor,
                    topic: path
                        .map_err(|it| Refusal::bad(it.body_text()))?
                        .0
                        .remove("topic")
                        .unwrap_or_default(),
                    query: form_urlencoded::parse(query.unwrap_or_default().as_bytes())
                        .into_owned()
                        .collect(),
                    body: body.map_err(|it| Refusal::new(it.status(), it.body_text()))?,
                };
                perform(work, call, only_reads).await
            };
            routes.with(route, handler)
        })
    }
}

/// A change goes on to its end even if the caller leaves, so that it reaches the audit log.
async fn perform(work: Work, call: Call, only_reads: bool) -> Result<Response> {
    let (left, runtime) = (CancellationToken::new(), call.node.runtime.clone());
    let _on_leaving = only_reads.then(|| left.clone().drop_guard());
    let task = runtime.spawn(async move {
        left.run_until_cancelled(work(call))
            .await
            .unwrap_or_else(|| Err(Refusal::unavailable("the caller left")))
    });
    kasen_service::joined(task).await
}
