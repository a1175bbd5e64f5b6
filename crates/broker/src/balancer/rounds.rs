//! The balancer's task on the active controller: when to plan, and seeing the moves through.

use std::collections::BTreeSet;
use std::time::Duration;

use kasen_metadata::balance::Reason;
use kasen_metadata::{Image, controller};
use kasen_settings::BalancerSettings;
use kasen_wire::{ApiError, NodeId};
use tokio::time::{Instant, sleep};

use super::agenda::{Agenda, filling};
use super::survey::{Aim, make_plan};
use crate::Broker;

/// Lets a burst of changes share one look.
const PAUSE_AFTER_CHANGE: Duration = Duration::from_millis(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Between plans while an operator waits and nothing moves.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// What makes the last plan out of date when it changes.
#[derive(Default, PartialEq)]
struct Situation {
    request: Option<u64>,
    leaving: Vec<NodeId>,
    active: Vec<NodeId>,
    dead: BTreeSet<NodeId>,
}

struct Rounds<'a> {
    broker: &'a Broker,
    situation: Situation,
    /// Of the last plan, or since when there has been reason to make any.
    planned_at: Option<Instant>,
    retry: Duration,
}

pub async fn run(broker: &Broker) {
    *broker.balancer.agenda.lock() = Agenda::default();
    let mut rounds =
        Rounds { broker, situation: Situation::default(), planned_at: None, retry: Duration::ZERO };
    let mut views = broker.views.subscribe();
    loop {
        let settings = views.borrow_and_update().settings.balancer;
        let wait = rounds.turn(&settings).await.unwrap_or_else(|error| {
            tracing::warn!(cause = error.message, "the balancer failed; will try again");
            Some(PAUSE_AFTER_FAILURE)
        });
        tokio::select! {
            biased;
            changed = views.changed() => if changed.is_err() { return },
            () = sleep(wait.unwrap_or_default()), if wait.is_some() => {}
        }
        sleep(PAUSE_AFTER_CHANGE).await;
    }
}

impl Situation {
    fn is_awaited(&self) -> bool {
        self.request.is_some() || !self.leaving.is_empty()
    }
}

impl Rounds<'_> {
    /// Returns the time until the next turn, if nothing changes.
    async fn turn(&mut self, settings: &BalancerSettings) -> Result<Option<Duration>, ApiError> {
        let broker = self.broker;
        if wind_up(broker).await? {
            self.retry = Duration::ZERO;
            complete_decommissions(broker).await?;
        }
        let is_pressing = self.observe(&broker.quorum.image(), settings);
        let is_balancing = settings.enabled || self.situation.request.is_some();
        if !is_balancing {
            broker.balancer.agenda.lock().waiting.retain(|planned| planned.reason == Reason::Decommission);
        }
        if self.until_plan(settings).is_some_and(|wait| wait.is_zero() || is_pressing) {
            self.planned_at = Some(Instant::now());
            self.retry = (self.retry * 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
            self.plan(if is_balancing { Aim::Balance } else { Aim::Decommission }).await?;
            complete_decommissions(broker).await?;
        }
        begin_due(broker, settings).await?;
        let until_death = broker.balancer.agenda.lock().until_death(settings, &self.situation.dead);
        Ok(self.until_plan(settings).map(|wait| wait.min(until_death.unwrap_or(wait))))
    }

    /// Returns whether there is news that cannot wait for the interval or the moves under way.
    fn observe(&mut self, image: &Image, settings: &BalancerSettings) -> bool {
        let mut agenda = self.broker.balancer.agenda.lock();
        agenda.note_absences(image);
        let now = Situation {
            request: image.balance_request(),
            leaving: image.leaving().collect(),
            active: image.brokers().map(|broker| broker.id).filter(|&id| image.is_active(id)).collect(),
            dead: agenda.dead(settings),
        };
        if now == self.situation {
            return false;
        }
        if now.request.is_some() && now.request != self.situation.request {
            agenda.end_rests();
        }
        let is_pressing = now.is_awaited() || !now.dead.is_empty();
        agenda.waiting.clear();
        (self.situation, self.retry) = (now, Duration::ZERO);
        is_pressing
    }

    /// `None` while there is no reason to make one, so that a lone node keeps no timer.
    fn until_plan(&mut self, settings: &BalancerSettings) -> Option<Duration> {
        let image = self.broker.quorum.image();
        let is_awaited = self.situation.is_awaited();
        if !(is_awaited || settings.enabled && image.has_tiering() && image.brokers().len() > 1) {
            self.planned_at = None;
            return None;
        }
        let is_idle = self.broker.balancer.agenda.lock().waiting.is_empty() && filling(&image).is_empty();
        let pause = if is_awaited && is_idle { self.retry.min(settings.interval) } else { settings.interval };
        Some(pause.saturating_sub(self.planned_at.get_or_insert_with(Instant::now).elapsed()))
    }

    async fn plan(&self, aim: Aim) -> Result<(), ApiError> {
        let Broker { balancer, quorum, .. } = self.broker;
        let (plan, image) = make_plan(self.broker, aim).await?;
        let is_even = plan.moves.is_empty() && !plan.is_held && image.moving().len() == 0;
        {
            let mut agenda = balancer.agenda.lock();
            for (node, obstacle) in &plan.obstacles {
                if agenda.obstacles.get(node) != Some(obstacle) {
                    tracing::warn!(obstacle, "the balancer is held up");
                }
            }
            (agenda.waiting, agenda.obstacles) = (plan.moves, plan.obstacles);
        }
        balancer.rounds.inc();
        match self.situation.request.filter(|_| is_even) {
            Some(request) => quorum.decide(|image| controller::fulfil_balance(image, request)).await,
            None => Ok(()),
        }
    }
}

/// Returns whether any move was complete.
async fn wind_up(broker: &Broker) -> Result<bool, ApiError> {
    // Looking first spares the quorum a round trip.
    let has_work = !controller::wind_up_moves(&broker.quorum.image())?.0.is_empty();
    if has_work {
        broker.quorum.decide(controller::wind_up_moves).await?;
    }
    Ok(has_work)
}

async fn begin_due(broker: &Broker, settings: &BalancerSettings) -> Result<(), ApiError> {
    let balancer = &broker.balancer;
    loop {
        let due = balancer.agenda.lock().take_due(&broker.quorum.image(), settings.max_moves);
        if due.is_empty() {
            return Ok(());
        }
        let begun = broker.quorum.decide(|image| controller::begin_moves(image, &due)).await?;
        let Some(first) = begun.first() else { continue };
        let (partitions, bytes) = (begun.len(), begun.iter().map(|it| it.bytes).sum::<u64>());
        tracing::info!(partitions, bytes, reason = ?first.reason, "the balancer began moves");
        balancer.moves.inc_by(partitions as u64);
        let mut agenda = balancer.agenda.lock();
        begun.into_iter().for_each(|begun| agenda.note_begun(begun));
    }
}

/// An empty node gives up its vote first, because being unregistered stops it.
async fn complete_decommissions(broker: &Broker) -> Result<(), ApiError> {
    let (quorum, image) = (&broker.quorum, broker.quorum.image());
    let emptied = Vec::from_iter(image.leaving().filter(|&node| image.held_by(node).next().is_none()));
    for node in emptied {
        if let Some(voter) = quorum.status().voters.into_iter().find(|voter| voter.id == node)
            && let Err(error) = quorum.remove_voter(node, voter.directory_id).await
        {
            broker.balancer.agenda.lock().obstacles.insert(node, error.message);
        } else if quorum
            .decide(|image| controller::complete_decommission(image, node, &voters(broker)))
            .await?
        {
            tracing::info!(broker = node.0, "decommissioned a broker");
        }
    }
    Ok(())
}

pub fn voters(broker: &Broker) -> Vec<NodeId> {
    broker.quorum.status().voters.iter().map(|voter| voter.id).collect()
}
