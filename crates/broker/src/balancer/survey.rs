//! Making a plan on the active controller: asking the brokers for their loads, and running the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kasen_env::Blocking;
use kasen_metadata::balance::{self, Circumstances, Key, Load, Plan};
use kasen_metadata::{Image, controller};
use kasen_wire::{ApiError, ErrorCode, NodeId};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::gauge::Gauge;
use super::loads::ReportLoads;
use crate::Broker;

const REPORT_PATIENCE: Duration = Duration::from_secs(4);
/// Loads are averaged over about this many intervals.
const INTERVALS_AVERAGED: u32 = 3;
/// A request's first two looks are moments apart, and one batch between them is not a rate.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// Only decommissions are served.
    Decommission,
    Balance,
    /// What a request for balance would begin with, which no earlier move restrains.
    Preview,
}

#[derive(Default)]
pub struct Surveyor {
    /// One survey at a time, so that none overtakes another's reports.
    turn: tokio::sync::Mutex<()>,
    /// The latest of each registered broker.
    reports: watch::Sender<BTreeMap<NodeId, ReportLoads>>,
    gauge: Arc<Mutex<Gauge>>,
    loads: Mutex<Arc<BTreeMap<Key, Load>>>,
    planner: OnceLock<Blocking>,
}

impl Surveyor {
    pub fn hear(&self, report: ReportLoads) {
        self.reports.send_modify(|reports| drop(reports.insert(report.node, report)));
    }

    /// As of the last plan.
    pub fn loads(&self) -> Arc<BTreeMap<Key, Load>> {
        self.loads.lock().clone()
    }

    /// Those that arrive in time.
    async fn collect(&self, broker: &Broker) -> Result<BTreeMap<NodeId, ReportLoads>, ApiError> {
        let survey = match broker.quorum.decide(controller::want_loads).await {
            // Nodes can be emptied without loads, which may be the way out of a full disk.
            Err(error) if error.code == ErrorCode::KAFKA_STORAGE_ERROR => return Ok(BTreeMap::new()),
            outcome => outcome?,
        };
        let is_complete = |reports: &BTreeMap<NodeId, ReportLoads>| {
            let image = broker.quorum.image();
            let mut active = image.brokers().filter(|it| image.is_active(it.id));
            active.all(|it| reports.get(&it.id).is_some_and(|report| report.survey == survey))
        };
        drop(timeout(REPORT_PATIENCE, self.reports.subscribe().wait_for(is_complete)).await);
        let mut reports = self.reports.send_replace(BTreeMap::new());
        reports.retain(|_, report| report.survey == survey);
        Ok(reports)
    }
}

/// Returns the image that it was made for too.
pub async fn make_plan(broker: &Broker, aim: Aim) -> Result<(Plan, Arc<Image>), ApiError> {
    let surveyor = &broker.balancer.surveyor;
    let _turn = surveyor.turn.lock().await;
    let reports = surveyor.collect(broker).await?;
    let (image, settings) = (broker.quorum.image(), broker.view().settings.balancer);
    let (dead, given_up) = {
        let mut agenda = broker.balancer.agenda.lock();
        (
            agenda.dead(&settings),
            if aim == Aim::Preview { BTreeSet::new() } else { agenda.given_up(&settings) },
        )
    };
    let gauge = surveyor.gauge.clone();
    // With many partitions it takes long enough to delay Raft.
    let planner = surveyor.planner.get_or_init(|| broker.env.scheduler.blocking_pool("kasen-planner", 1));
    let planning = planner.run(move || {
        let mut gauge = gauge.lock();
        gauge.absorb(reports.values(), settings.interval.saturating_mul(INTERVALS_AVERAGED));
        let loads =
            gauge.loads(settings.interval.min(SHORTEST_SAMPLE), |key| image.partition_at(key).is_some());
        let circumstances = Circumstances {
            loads: &loads,
            room: &reports.values().map(|report| (report.node, report.room)).collect(),
            dead: &dead,
            given_up: &given_up,
            tolerance: f64::from(settings.tolerance_percent) / 100.0,
            is_balancing: aim != Aim::Decommission,
            // Unasked, that is for auto.leader.rebalance.enable to decide.
            restores_leaders: aim == Aim::Preview || image.balance_request().is_some(),
        };
        (balance::plan(&image, circumstances), image, loads)
    });
    let (plan, image, loads) = planning.await;
    *surveyor.loads.lock() = Arc::new(loads);
    Ok((plan, image))
}
