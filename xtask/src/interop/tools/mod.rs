//! Apache Kafka's own command-line tools.

pub mod coordinators;
pub mod everyday;
pub mod operations;

use std::process::Command;

use anyhow::{Context, Result};

use super::expect::{PATIENCE, Placement, same};
use crate::cluster::Cluster;
use crate::jvm::{Jars, SHORT_LIVED};
use crate::process::Run;
use crate::security::{Access, User};
use crate::workspace;

const CONSUMER_GROUPS: &str = "consumer.group.ConsumerGroupCommand";

type Check = fn(&Tools) -> Result<()>;

struct Tools<'a> {
    jars: &'a Jars,
    cluster: &'a Cluster,
}

impl Tools<'_> {
    fn offline(&self, class: &str) -> Command {
        // From JDK 19 the first tool leaves an archive of its classes, which halves the others' start.
        let archive = format!("-XX:SharedArchiveFile={}", workspace::cache("kafka-tools.jsa").display());
        let sharing = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:+AutoCreateSharedArchive", &archive];
        let quiet = ["-Xlog:disable", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];
        self.jars.java(&[SHORT_LIVED, &sharing, &quiet].concat(), &format!("org.apache.kafka.tools.{class}"))
    }

    /// A tool aimed at the cluster, with arguments that hold no spaces.
    fn command(&self, class: &str, args: &str) -> Command {
        let mut tool = self.offline(class);
        self.aim(&mut tool).args(args.split_whitespace());
        tool
    }

    fn aim<'a>(&self, tool: &'a mut Command) -> &'a mut Command {
        tool.args(["--bootstrap-server", &self.cluster.bootstrap()]).args(self.access().tool_args())
    }

    fn access(&self) -> Access {
        self.cluster.access(User::Operator)
    }

    fn run(&self, class: &str, args: &str) -> Result<Vec<String>> {
        Ok(tidy(&self.command(class, args).run(PATIENCE)?))
    }

    fn expect(&self, class: &str, args: &str, lines: &[&str]) -> Result<()> {
        same(self.run(class, args)?, lines).with_context(|| format!("{class} {args}"))
    }

    /// The description of the feature by which each product versions its metadata.
    fn own_feature(&self) -> Result<String> {
        let feature = if self.cluster.name() == "kasen" { "kasen.version" } else { "metadata.version" };
        line_starting(&self.run("FeatureCommand", "describe")?, &format!("Feature: {feature} "))
            .map(str::to_owned)
    }
}

/// The lines that are not blank, with single spaces between their words.
fn tidy(output: &str) -> Vec<String> {
    let lines = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect()
}

/// The word after `label` in a tidied line.
fn labelled<'a>(line: &'a str, label: &str) -> Result<&'a str> {
    line.split(' ').skip_while(|&word| word != label).nth(1).with_context(|| format!("no {label} in {line}"))
}

fn line_starting<'a>(lines: &'a [String], start: &str) -> Result<&'a str> {
    let found = lines.iter().find(|line| line.starts_with(start));
    found.map(String::as_str).with_context(|| format!("no line starts with {start} in {lines:#?}"))
}

/// Reads a partition's line in the description of its topic.
fn placement(line: &str) -> Result<Placement> {
    let number = |label| anyhow::Ok(labelled(line, label)?.parse()?);
    let ids =
        |label| anyhow::Ok(labelled(line, label)?.split(',').map(str::parse).collect::<Result<_, _>>()?);
    Ok(Placement {
        partition: number("Partition:")?,
        leader: number("Leader:")?,
        replicas: ids("Replicas:")?,
        isr: ids("Isr:")?,
    })
}
