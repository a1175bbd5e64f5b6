//! A connector's whole configuration, read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::NodeId;

use crate::convert::Converter;
use crate::plugin::{Configured, Error, Plugin, Reader, Result, Setting, Settings, surviving_panics};
use crate::secrets::{self, Secrets};
use crate::transform::Chain;
use crate::{Site, task};

pub type Config = BTreeMap<String, String>;

const MAX_TASKS: i64 = 64;
const CHECK_WITHIN: Duration = Duration::from_secs(20);
const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
const DAY_MS: i64 = 86_400_000;

pub const COMMON: &[Setting] = &[
    Setting::text("name", "The connector's own."),
    Setting::text("connector.class", "Which connector it is.").required(),
    Setting::number("tasks.max", 1..=MAX_TASKS, "How many tasks may share the work.").default("1"),
    Setting::list(
        "tasks.nodes",
        "The ids of the only nodes that may run them, such as those that have the files.",
    ),
    Setting::text("key.converter", "How keys are stored.").default(JSON),
    Setting::text("value.converter", "How values are stored.").default(JSON),
    Setting::text("header.converter", "Headers are bytes, and those that transforms make are text.").one_of(
        &[
            "org.apache.kafka.connect.storage.SimpleHeaderConverter",
            crate::convert::STRING,
            crate::convert::BYTES,
        ],
    ),
    Setting::list(
        "transforms",
        "Names, each with settings under `transforms.NAME.`, in the order in which they apply.",
    ),
    Setting::list("predicates", "Names, each with settings under `predicates.NAME.`."),
    Setting::text("errors.tolerance", "Whether the task goes on past a record that cannot be handled.")
        .one_of(&["none", "all"]),
    Setting::text("errors.deadletterqueue.topic.name", "Where such a record is then put."),
    Setting::number(
        "errors.deadletterqueue.topic.replication.factor",
        -1..=i16::MAX as i64,
        "For making that topic. -1 is the broker's default.",
    )
    .default("-1"),
    Setting::flag(
        "errors.deadletterqueue.context.headers.enable",
        "Whether headers named `__connect.errors.*` say what was wrong, and where.",
    )
    .default("true"),
    Setting::flag("errors.log.enable", "Whether the node's log says so.").default("true"),
    Setting::text("errors.log.include.messages", "The log never has whole records.").one_of(&["false"]),
    Setting::text("errors.retry.timeout", "A task that fails is tried again without end.").one_of(&["-1"]),
    Setting::number("errors.retry.delay.max.ms", 100..=DAY_MS, "The longest pause between its tries.")
        .default("60000"),
    Setting::text("producer.override.compression.type", "Of what the task writes to topics.")
        .one_of(&["none", "gzip", "snappy", "lz4", "zstd"]),
    Setting::number(
        "producer.override.max.request.size",
        1024..=64 << 20,
        "The largest record that it writes, which the topic must allow too.",
    )
    .default("1048576"),
];

pub const OF_SOURCES: &[Setting] = &[
    Setting::text("exactly.once.support", "`required` refuses a connector that may repeat records.")
        .one_of(&["requested", "required"]),
    Setting::text("transaction.boundary", "Records and position are committed together, at intervals.")
        .one_of(&["interval"]),
    Setting::number("transaction.boundary.interval.ms", 1..=30_000, "That interval.").default("100"),
    Setting::number(
        "topic.creation.default.partitions",
        -1..=100_000,
        "For topics that are missing. -1 is the broker's default.",
    )
    .default("-1"),
    Setting::number("topic.creation.default.replication.factor", -1..=i16::MAX as i64, "The same.")
        .default("-1"),
    Setting::text("topic.creation.default.*", "Their other settings, such as `cleanup.policy`."),
];

pub const OF_SINKS: &[Setting] = &[
    Setting::list("topics", "What it reads."),
    Setting::text("topics.regex", "Or else a regular expression for their whole names."),
    Setting::text("consumer.override.auto.offset.reset", "Where it begins.").one_of(&["earliest", "latest"]),
    Setting::number("consumer.override.max.poll.records", 1..=100_000, "How many records it takes at once.")
        .default("2000"),
];

/// What the framework does for a task, around its connector.
pub struct Pipeline {
    /// The common ones, and the connector's own.
    pub settings: Settings,
    pub key: Converter,
    pub value: Converter,
    pub chain: Chain,
}

pub struct Blueprint {
    pub plugin: Plugin,
    pub connector: Box<dyn Configured>,
    pub pipeline: Pipeline,
    pub nodes: Vec<NodeId>,
}

/// What came of reading a configuration.
pub struct Reading {
    pub blueprint: std::result::Result<Blueprint, Vec<Error>>,
    pub declared: BTreeMap<String, Setting>,
    pub secrets: Secrets,
}

impl Site {
    pub fn plugin(&self, class: &str) -> Option<Plugin> {
        // Those that were added come last, and win.
        self.plugins.iter().rfind(|it| it.answers_to(class.trim())).copied()
    }

    /// It may wait for the disk.
    pub fn read(self: &Arc<Self>, config: &Config) -> Reading {
        let (resolved, mut secrets, faults) = secrets::resolve(config, &self.secrets);
        let mut reader = Reader::new(self.clone(), resolved);
        reader.faults = faults;
        let blueprint = self.assemble(&mut reader);
        secrets.add_declared(&reader.given, &reader.declared);
        let faults = Vec::from_iter(reader.faults.into_iter().map(|fault| secrets.scrub(fault)));
        Reading {
            blueprint: blueprint.filter(|_| faults.is_empty()).ok_or(faults),
            declared: reader.declared,
            secrets,
        }
    }

    fn assemble(&self, reader: &mut Reader) -> Option<Blueprint> {
        let Some(plugin) = reader.given.get("connector.class").and_then(|class| self.plugin(class)) else {
            let names = Vec::from_iter(self.plugins.iter().map(|it| it.about.name)).join(", ");
            reader.faults.push(Error::setting(
                "connector.class",
                format_args!("it must be one of {names}, or a Java class that stands for one"),
            ));
            return None;
        };
        let settings = reader.section("", &plugin.all_settings());
        let [key, value] =
            ["key", "value"].map(|side| Converter::configure(reader, &settings, side, plugin.is_source));
        let chain = Chain::configure(reader, &settings);
        // The settings of a converter or a transform that is unknown would all be named too.
        if !reader
            .faults
            .iter()
            .any(|it| it.key().is_some_and(|key| key.ends_with(".type") || key.ends_with(".converter")))
        {
            reader.refuse_the_rest();
        }
        let nodes = reader.attempt(|| check_common(&plugin, &settings))?;
        let connector = reader.attempt(|| (plugin.configure)(&settings))?;
        Some(Blueprint {
            plugin,
            connector,
            nodes,
            pipeline: Pipeline { settings, key: key?, value: value?, chain: chain? },
        })
    }
}

impl Plugin {
    pub(crate) fn all_settings(&self) -> Vec<&'static [Setting]> {
        [self.about.settings, &[COMMON, if self.is_source { OF_SOURCES } else { OF_SINKS }]].concat()
    }
}

/// Returns `tasks.nodes`.
fn check_common(plugin: &Plugin, settings: &Settings) -> Result<Vec<NodeId>> {
    const LETTERS: &str = "errors.deadletterqueue.topic.name";
    if settings.text("exactly.once.support") == "required" && !plugin.about.is_exactly_once {
        return Err(settings.fault(
            "exactly.once.support",
            format_args!("{} may repeat records after a failure", plugin.about.name),
        ));
    } else if settings.optional(LETTERS).is_some() && settings.text("errors.tolerance") != "all" {
        return Err(settings.fault(LETTERS, "it is written only with errors.tolerance=all"));
    } else if settings.optional(LETTERS).is_some() {
        settings.topic(LETTERS)?;
    }
    if !plugin.is_source && task::Subscription::new(settings)?.lists(settings.text(LETTERS)) {
        return Err(settings.fault(LETTERS, "the connector would read it again"));
    }
    let id = |it: &String| {
        it.parse().map(NodeId).map_err(|_| settings.fault("tasks.nodes", "it takes the ids of nodes"))
    };
    settings.list("tasks.nodes").iter().map(id).collect()
}

impl Blueprint {
    pub fn tasks(&self) -> usize {
        self.connector.most_tasks().clamp(1, self.pipeline.settings.number("tasks.max") as usize)
    }

    pub async fn check(&self) -> Result<()> {
        let late = |_| {
            Err(Error::new(format_args!(
                "the other side has not answered in {} s; check its address",
                CHECK_WITHIN.as_secs()
            )))
        };
        tokio::time::timeout(CHECK_WITHIN, surviving_panics(self.connector.check()))
            .await
            .unwrap_or_else(late)
    }
}
