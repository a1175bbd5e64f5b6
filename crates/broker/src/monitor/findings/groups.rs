//! A group that is stuck, falls behind, keeps rebalancing, or is about to lose records to retention.

use std::time::Duration;

use kasen_http::{Finding, Severity, SubjectKind};
use kasen_wire::service_topics::SINK_GROUP_PREFIX;
use kasen_wire::{Offset, TopicPartition};

use super::{count, first_few, time};
use crate::monitor::GroupReading;
use crate::monitor::groups::Standing;

/// Of what is written. A group that reads at least this share keeps up.
const KEEPING_UP: f64 = 0.9;
const LEAST_STORM: i64 = 10;
/// A restart of every member takes two each.
const REBALANCES_PER_MEMBER: i64 = 3;
const URGENT: Duration = Duration::from_hours(1);

/// `window` has its standings, oldest first, and their span. `waited` says how long an offset has stood before records.
pub fn examine(
    group: &GroupReading,
    window: Option<(&[Standing], Duration)>,
    waited: impl Fn(&TopicPartition) -> Option<Duration>,
) -> Vec<Finding> {
    let mut found = Vec::from_iter(expiring(group));
    if let Some((standings, span)) = window {
        found.extend(stuck(group, span, waited).or_else(|| falling_behind(group, standings, span)));
        found.extend(storm(group, standings, span));
    }
    found
}

/// It has had records before it all along, and they are more than it reads in a third of that time.
pub fn is_far_behind(standings: &[Standing]) -> bool {
    let (first, last) = (standings[0], standings[standings.len() - 1]);
    standings.iter().all(|standing| standing.lag > 0)
        && 3 * last.lag > last.committed.wrapping_sub(first.committed).max(0) as u64
}

fn finding(
    group: &GroupReading,
    severity: Severity,
    kind: &str,
    title: String,
    evidence: Vec<String>,
    remedy: &str,
) -> Finding {
    let subject = SubjectKind::Group.named(&group.id);
    Finding { severity, kind: kind.to_owned(), subject, title, evidence, remedy: remedy.to_owned() }
}

fn stuck(
    group: &GroupReading,
    span: Duration,
    waited: impl Fn(&TopicPartition) -> Option<Duration>,
) -> Option<Finding> {
    let lines = group.offsets.iter().filter_map(|offset| {
        let (waited, records) =
            (waited(&offset.partition).filter(|waited| *waited >= span)?, offset.measure?.records);
        let (partition, committed, waited) = (&offset.partition, offset.committed, time(waited));
        Some(format!(
            "{partition} has stood at offset {committed} for {waited}, with {} to read",
            count(records, "record")
        ))
    });
    let mut evidence = Some(first_few(lines)).filter(|lines| !lines.is_empty())?;
    evidence.push(format!("The group is {}, with {}", group.state, count(group.members as u64, "member")));
    let remedy = "Look at the record at that offset, and at the log of the member that has the partition: it may be \
                  failing on it, or blocked. Restart it, or stop the group and move it past the record with `kasen group reset`.";
    Some(finding(
        group,
        Severity::Critical,
        "group_stuck",
        format!("Group {} is stuck", group.id),
        evidence,
        remedy,
    ))
}

fn falling_behind(group: &GroupReading, standings: &[Standing], span: Duration) -> Option<Finding> {
    let (first, last, third) = (standings[0], standings[standings.len() - 1], standings.len() / 3);
    let lags = |range: std::ops::Range<usize>| standings[range].iter().map(|standing| standing.lag);
    // By thirds, so that the saw-tooth of its commits is no trend.
    let is_rising = lags(standings.len() - third..standings.len()).min() > lags(0..third).max();
    let (written, read) =
        (last.ends.wrapping_sub(first.ends) as f64, last.committed.wrapping_sub(first.committed) as f64);
    if !is_rising || !is_far_behind(&standings[third..]) || read >= KEEPING_UP * written {
        return None;
    }
    let [written, read] = [written, read].map(|offsets| offsets.max(0.0) / span.as_secs_f64());
    let mut evidence = vec![
        format!("Its lag grew from {} to {} in {}", first.lag, count(last.lag, "record"), time(span)),
        format!("Its topics get {written:.1} records a second, and it reads {read:.1}"),
    ];
    let worst = group.offsets.iter().filter_map(|it| Some((it.measure?.records, &it.partition))).max()?;
    let is_skewed = group.offsets.len() > 2 && 2 * worst.0 > group.lag?;
    if is_skewed {
        evidence.push(format!("{} alone has {}", worst.1, count(worst.0, "record")));
    }
    let remedy = match group.members {
        0 if group.id.starts_with(SINK_GROUP_PREFIX) => "It belongs to a sink connector. See whether that runs, and give it more tasks or a faster target.".to_owned(),
        0 => {
            "It has no members. Start its consumers, or delete the group if it is no longer used.".to_owned()
        }
        _ if is_skewed => format!(
            "One partition has most of the lag, so more consumers will not help: see `kasen topic skew {}`.",
            worst.1.topic
        ),
        members if members < group.offsets.len() => {
            format!("Add consumers: it has {members} for {} partitions.", group.offsets.len())
        }
        _ => "Each partition has a consumer already. Make them faster, or give the topic more partitions."
            .to_owned(),
    };
    Some(finding(
        group,
        Severity::Warning,
        "group_falling_behind",
        format!("Group {} is falling behind", group.id),
        evidence,
        &remedy,
    ))
}

fn storm(group: &GroupReading, standings: &[Standing], span: Duration) -> Option<Finding> {
    let rebalances = i64::from(standings[standings.len() - 1].epoch) - i64::from(standings[0].epoch);
    let remedy = "Find the member that keeps leaving: one that crashes, or takes longer than max.poll.interval.ms between \
                  polls. group.instance.id, or group.protocol=consumer, keeps it from stopping the others.";
    (rebalances >= LEAST_STORM.max(REBALANCES_PER_MEMBER * group.members as i64)).then(|| {
        let evidence = format!(
            "It rebalanced {rebalances} times in {}, and has {}",
            time(span),
            count(group.members as u64, "member")
        );
        finding(
            group,
            Severity::Warning,
            "rebalance_storm",
            format!("Group {} keeps rebalancing", group.id),
            vec![evidence],
            remedy,
        )
    })
}

fn expiring(group: &GroupReading) -> Option<Finding> {
    let measured = || group.offsets.iter().filter_map(|offset| Some((offset, offset.measure?)));
    let lost = measured()
        .filter(|(offset, measure)| (Offset(0)..measure.start).contains(&offset.committed))
        .map(|(offset, measure)| {
            format!(
                "{} now starts at offset {}, and the group is at {}",
                offset.partition, measure.start, offset.committed
            )
        });
    let lost = first_few(lost);
    if !lost.is_empty() {
        let title = format!("Records were deleted before group {} read them", group.id);
        let remedy = "Its consumers will go where auto.offset.reset says. Choose the place yourself with `kasen group reset`, \
                      and raise the topic's retention.";
        return Some(finding(group, Severity::Critical, "unread_records_deleted", title, lost, remedy));
    }
    let at_risk = measured()
        .filter(|(_, it)| it.is_at_risk)
        .filter_map(|(offset, it)| Some((it.time_left?, offset, it.records)));
    let mut at_risk = Vec::from_iter(at_risk);
    at_risk.sort_by_key(|(left, ..)| *left);
    let soonest = at_risk.first()?.0;
    let evidence = first_few(at_risk.iter().map(|(left, offset, records)| {
        format!(
            "{} may lose offset {} in {}, and has {} unread",
            offset.partition,
            offset.committed,
            time(*left),
            count(*records, "record")
        )
    }));
    let title =
        format!("In {}, retention deletes records that group {} has not read", time(soonest), group.id);
    let severity = if soonest < URGENT { Severity::Critical } else { Severity::Warning };
    let remedy = "Raise the topic's retention.ms or retention.bytes now, with `kasen topic alter`, and then get the group to catch up.";
    Some(finding(group, severity, "unread_records_expiring", title, evidence, remedy))
}
