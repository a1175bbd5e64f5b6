//! The simulation catches bugs that are planted in the shipped code.

use kasen_env::planted::Bug;
use kasen_env::sim;

use crate::plan::Plan;
use crate::plots::Plot;
use crate::search::attempt;
use crate::story::BROKEN;

const MAX_SEEDS: usize = 40;

/// Searches the seeds that open with `plot`, for one that breaks a promise with the bug and none without.
fn check(bug: Bug, plot: Plot, flushes: bool) {
    let plans = (0..).map(Plan::cluster).filter(|plan| plan.opening == Some(plot) && plan.flushes == flushes);
    sim::plant(Some(bug));
    let caught = plans.take(MAX_SEEDS).enumerate().find_map(|(misses, plan)| {
        let reason = attempt(plan).err().filter(|reason| reason.contains(BROKEN))?;
        println!("{bug:?} is caught after {misses} misses, by seed {}: {reason}", plan.seed);
        Some(plan)
    });
    sim::plant(None);
    let plan = caught.unwrap_or_else(|| panic!("{MAX_SEEDS} seeds did not catch {bug:?}"));
    assert_eq!(attempt(plan).err(), None, "seed {} fails without the bug too", plan.seed);
}

#[test]
fn truncating_to_the_high_watermark_is_caught() {
    check(Bug::TruncateToHighWatermark, Plot::BackToBackElections, false);
}

#[test]
fn committing_below_the_minimum_is_caught() {
    check(Bug::CommitBelowMinimum, Plot::LastReplicaStanding, false);
}

#[test]
fn trusting_an_unclean_restart_is_caught() {
    check(Bug::TrustUncleanRestart, Plot::LastReplicaStanding, false);
}

#[test]
fn acknowledging_before_followers_have_the_batch_is_caught() {
    check(Bug::AcknowledgeBeforeFollowers, Plot::DeposedLeader, false);
}

#[test]
fn acknowledging_before_followers_sync_is_caught() {
    check(Bug::ReportBeforeSync, Plot::Blackout, true);
}

#[test]
fn serving_uncommitted_records_is_caught() {
    check(Bug::ServeUncommitted, Plot::DeposedLeader, false);
}
