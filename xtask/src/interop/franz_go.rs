//! The tests of franz-go's package `kgo`, run where Go keeps the module that `interop/go/go.mod` pins.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;

use super::Session;
use crate::cluster::{Cluster, REPLICATED};
use crate::host::Host;
use crate::namespace::in_own_network;
use crate::process::{INSTALL_TIMEOUT, Process, Run};
use crate::security::User;
use crate::toolchains;

const PACKAGE: &str = "github.com/twmb/franz-go/pkg/kgo";

/// What each of the twelve chains of consumers moves in a short run. The tests' own default is 500,000.
const FEW_RECORDS: &str = "12000";

const REPORTED_LINES: usize = 30;

/// The tests that skip themselves, and the reason that each must give.
const SKIPPED: &[(&str, &str)] = &[
    ("TestConsumeRegexShareSkipsInternal", "does not support share groups"),
    ("TestShareGroup", "does not support share groups"),
    ("TestShareGroupAckOnClose", "does not support share groups"),
    ("TestShareGroupETL", "does not support share groups"),
    ("TestShareGroupOffsetsAdmin", "does not support share groups"),
    // Apache Kafka advertises that version too.
    ("TestIssueProduceBrokerTooOldFailsRecords", "broker still takes produce v2"),
];

/// The tests that fit one kind of cluster, and why they are left out on the other.
const SECURED_ONLY: (&str, &str) =
    ("^Test(OAuthAuth|SCRAMAuth|SCRAMAuthBadCredentials)$", "they need SASL, and run with --secured");
const OPEN_ONLY: (&str, &str) = ("^TestIssue769$", "it brings a dialer, which franz-go refuses beside TLS");

/// What Apache Kafka is spared.
const NO_CONTROL: (&str, &str) =
    ("^Test(ShareGroup|ConsumeRegexShare)", "Kasen has no share groups, so they control nothing");

/// After a commit with a stale epoch, a test says this and passes without looking at its records.
const UNCHECKED: &str = "skipping validation";

/// Tests that race with themselves, and what each says when it loses.
const RACY: [(&str, &str); 2] = [
    // It reads three topics until it has seen any two, and then demands a certain two. Where they have
    // different leaders, the third can come first, from Apache Kafka too.
    ("Test848RegexBrokerResolves", "did not consume from"),
    // It talks to no broker, and counts on its client's failing metadata loads to keep out of the way.
    ("TestReadersWaitForFirstPartitions", "did not count the load error"),
];
const RACY_ATTEMPTS: usize = 20;

pub fn run(session: &mut Session) -> Result<()> {
    toolchains::debian_program("ip", "iproute2")?;
    toolchains::go().args(["mod", "download"]).run(INSTALL_TIMEOUT)?;
    session.fetch_products()?;
    // Some of the tests dial port 1, or one that they have just closed, and expect nobody there.
    in_own_network(|| {
        // Its tests of SASL have no TLS, and the others have no SASL.
        let adapt = |cluster: &mut Cluster| {
            if cluster.security().is_some() { cluster.add_bare_listener() } else { Ok(()) }
        };
        session.each_adapted_cluster(REPLICATED, adapt, |session, cluster| {
            let outcome = test(session, cluster);
            session.record("go test ends well", outcome);
        })
    })
}

fn test(session: &mut Session, cluster: &Cluster) -> Result<()> {
    let mut apart = Vec::from(RACY.map(|(name, _)| name));
    let unfit = if cluster.security().is_some() { OPEN_ONLY } else { SECURED_ONLY };
    for (pattern, reason) in [unfit].into_iter().chain((cluster.name() == "kafka").then_some(NO_CONTROL)) {
        println!("SKIP {pattern}: {reason}");
        apart.push(pattern);
    }
    let apart = apart.join("|");
    let Report { mut tests, ending } = go_test(session, cluster, &["-run", &session.only, "-skip", &apart])?;
    for (name, lost_race) in RACY.into_iter().filter(|(name, _)| name.contains(&session.only)) {
        tests.extend(racy_test(session, cluster, name, lost_race)?);
    }
    for (name, test) in &tests {
        match test.verdict(name) {
            Ok(Verdict::Skipped(reason)) => println!("SKIP {name}: {reason}"),
            verdict => session.record(name, verdict.map(drop)),
        }
    }
    ending?;
    ensure!(tests.values().any(|test| test.action == "pass"), "no test ran");
    Ok(())
}

/// Repeats a test while it loses its race. Returns it with its subtests.
fn racy_test(
    session: &Session,
    cluster: &Cluster,
    name: &str,
    lost_race: &str,
) -> Result<BTreeMap<String, Test>> {
    let mut tests = BTreeMap::new();
    for attempt in 1..=RACY_ATTEMPTS {
        tests = go_test(session, cluster, &["-run", name])?.tests;
        ensure!(tests.contains_key(name), "{name} is missing");
        if tests.values().flat_map(|test| &test.output).filter(|line| line.contains(lost_race)).count() != 1 {
            break;
        }
        println!("{name} lost its own race in attempt {attempt}");
    }
    Ok(tests)
}

struct Report {
    tests: BTreeMap<String, Test>,
    ending: Result<()>,
}

fn go_test(session: &Session, cluster: &Cluster, selection: &[&str]) -> Result<Report> {
    let minutes = if session.full { 90 } else { 15 };
    let mut go = toolchains::go();
    go.args(["test", "-json", "-count=1", "-vet=off", "-parallel=4", &format!("-timeout={minutes}m")]);
    go.args(selection).arg(PACKAGE).env("KGO_LOG_LEVEL", "none");
    aim(&mut go, cluster);
    if !session.full {
        go.env("KGO_TEST_RECORDS", FEW_RECORDS);
    }
    let mut process = Process::spawn(&mut go, b"")?;
    let status = process.wait(Duration::from_mins(minutes) + INSTALL_TIMEOUT)?;
    let mut tests = tests_in(&process.stdout()?)?;
    let rest = tests.remove("").unwrap_or_default().last_lines() + &process.stderr()?;
    let ending = if status.success() { Ok(()) } else { Err(anyhow!("it ended with {status}\n{rest}")) };
    Ok(Report { tests, ending })
}

fn aim(go: &mut Command, cluster: &Cluster) {
    // Variables that are left over from other work must not aim the tests at other brokers.
    go.env_remove("KGO_TEST_SCRAM_SEEDS")
        .env_remove("KGO_TEST_OAUTH_SEEDS")
        .env("KGO_SEEDS", cluster.bootstrap());
    let Some(security) = cluster.security() else { return };
    let seeds = |of: fn(&Host) -> SocketAddr| {
        Vec::from_iter(cluster.nodes.iter().map(|node| of(&node.host).to_string())).join(",")
    };
    let (authority, own, user) =
        (security.authority.display(), security.operator_certificate.display(), User::Operator);
    go.envs([
        ("KGO_SEEDS", seeds(|host| host.brokers)),
        ("KGO_TEST_TLS", format!("ca:{authority},cert:{own},key:{own}")),
        ("KGO_TEST_SCRAM", format!("{}:{}:512", user.name(), user.password())),
        ("KGO_TEST_SCRAM_SEEDS", seeds(|host| host.spare)),
        ("KGO_TEST_OAUTH_SEEDS", seeds(|host| host.spare)),
    ]);
}

#[derive(Default)]
struct Test {
    /// The last thing that happened to it.
    action: String,
    output: Vec<String>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Passed,
    Skipped(&'static str),
}

impl Test {
    fn verdict(&self, name: &str) -> Result<Verdict> {
        let says = |text: &str| self.output.iter().any(|line| line.contains(text));
        match self.action.as_str() {
            "pass" if says(UNCHECKED) => bail!("it did not check its records\n{}", self.last_lines()),
            "pass" => Ok(Verdict::Passed),
            "skip" => SKIPPED
                .iter()
                .find(|&&(test, reason)| test == name && says(reason))
                .map(|(_, reason)| Verdict::Skipped(reason))
                .ok_or_else(|| anyhow!("it should have run\n{}", self.last_lines())),
            "fail" => bail!("{}", self.last_lines()),
            _ => bail!("it never ended\n{}", self.last_lines()),
        }
    }

    fn last_lines(&self) -> String {
        self.output[self.output.len().saturating_sub(REPORTED_LINES)..].concat()
    }
}

/// Reads the output of `go test -json`. What belongs to no test is under the empty name.
fn tests_in(events: &str) -> Result<BTreeMap<String, Test>> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "PascalCase")]
    struct Event {
        action: String,
        test: String,
        output: Option<String>,
    }
    let mut tests = BTreeMap::<String, Test>::new();
    for line in events.lines() {
        let event: Event = serde_json::from_str(line).with_context(|| format!("go test wrote {line}"))?;
        let test = tests.entry(event.test).or_default();
        match event.output {
            Some(output) => test.output.push(output),
            None => test.action = event.action,
        }
    }
    Ok(tests)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_checked_pass_or_an_expected_skip_is_good() {
        let verdict = |name: &str, output: &str, action: &str| {
            let output = json!({"Action": "output", "Test": name, "Output": output});
            let events = format!("{output}\n{}", json!({"Action": action, "Test": name}));
            tests_in(&events).unwrap()[name].verdict(name).ok()
        };
        let no_sharing = "does not support share groups";
        assert_eq!(verdict("TestTxnEtl", "", "pass"), Some(Verdict::Passed));
        assert_eq!(verdict("TestShareGroup", no_sharing, "skip"), Some(Verdict::Skipped(no_sharing)));
        assert_eq!(verdict("TestShareGroup", "another reason", "skip"), None);
        assert_eq!(verdict("TestTxnEtl", no_sharing, "skip"), None);
        assert_eq!(verdict("TestTxnEtl", "stale commit encountered, skipping validation", "pass"), None);
        assert_eq!(verdict("TestTxnEtl", "", "fail"), None);
        assert_eq!(verdict("TestTxnEtl", "", "run"), None);
    }
}
