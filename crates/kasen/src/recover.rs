//! `kasen cluster recover`. Unlike the other `cluster` commands, it works on a stopped node's files.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args as _, FromArgMatches};
use kasen_broker::PlannedRecovery;
use kasen_env::Env;
use kasen_metadata::Recovery;
use serde_json::json;

use crate::serve::SettingsArgs;

pub const NAME: &str = "recover";

const MAY_BE_LOST: [&str; 4] = [
    "Changes that the old quorum made after the newest journal are lost: topics, partitions, settings and \
     reassignments. Logs that the metadata does not know are set aside, never deleted.",
    "Topics that were deleted after it come back empty, and its last changes take effect even if they were \
     never confirmed.",
    "Records whose every replica was on a lost disk are gone.",
    "Each partition waits for all its replicas to report, and then the longest log leads. For a broker that \
     will not return, ask for an unclean election.",
];

#[derive(clap::Args)]
struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
    /// A copy of another surviving node's metadata directory, a broker's too; may be repeated
    #[arg(long = "from", value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    copies: Vec<PathBuf>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn command() -> clap::Command {
    Args::augment_args(clap::Command::new(NAME))
        .about("Replace a quorum that has lost its majority for good; stop every node first")
}

pub async fn run(matches: &ArgMatches) -> Result<()> {
    let is_given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
    ensure!(
        !is_given("bootstrap_server") && !is_given("command_config"),
        "recover calls no cluster; name the settings file of a stopped controller instead"
    );
    let args = Args::from_arg_matches(matches)?;
    let (settings, _) = args.settings.load(Vec::new())?;
    let recovery = PlannedRecovery::new(Env::os(), &settings, &args.copies).await?;
    let (mut text, mut summary) = (describe(&recovery.plan), summarize(&recovery.plan));

    let node = settings.node_id;
    let mut backup = None;
    if args.dry_run {
        text.push(format!("Nothing was changed. Without --dry-run, node {node} becomes the only voter."));
    } else {
        backup = recovery.carry_out().await?;
        text.extend(backup.iter().map(|path| format!("The former journal is kept as {}.", path.display())));
        text.push(format!(
            "Node {node} is now the only voter; do not recover another. Start it first, and then the others, wiped or not. Controllers \
             in controller.quorum.voters get their votes back; add others with kafka-metadata-quorum."
        ));
    }
    summary["recovered"] = json!(!args.dry_run);
    summary["backup"] = json!(backup.map(|path| path.display().to_string()));
    let output = if args.json { summary.to_string() } else { text.join("\n") };
    Ok(writeln!(io::stdout(), "{output}")?)
}

fn describe(plan: &Recovery) -> Vec<String> {
    let image = &plan.image;
    let mut lines = vec![format!("Journals of cluster {}, the newest first:", image.cluster_id())];
    lines.extend(plan.survivors.iter().map(|it| {
        format!("  node {}, term {}, {} entries: {}", it.node, it.term, it.log_end, it.path.display())
    }));
    lines.extend(plan.unreadable.iter().map(|error| format!("  left out: {error}")));
    lines.push(format!(
        "The newest has {} topics, {} partitions and {} brokers.",
        image.topics().len(),
        image.partition_count(),
        image.brokers().len()
    ));
    let unseen = Vec::from_iter(unseen_voters(plan).iter().map(i32::to_string));
    if !unseen.is_empty() {
        lines.push(format!("Voters whose journal was not seen, and may be newer: {}.", unseen.join(", ")));
    }
    lines.push("\nWhat may be lost:".into());
    lines.extend(MAY_BE_LOST.map(|risk| format!("  - {risk}")));
    lines.push(String::new());
    lines
}

fn summarize(plan: &Recovery) -> serde_json::Value {
    let journals = plan.survivors.iter().map(|it| {
        json!({ "node": it.node.0, "term": it.term, "entries": it.log_end, "path": it.path.display().to_string() })
    });
    json!({
        "cluster_id": plan.image.cluster_id(),
        "journals": Vec::from_iter(journals),
        "left_out": plan.unreadable.as_ref().map(ToString::to_string),
        "unseen_voters": unseen_voters(plan),
        "topics": plan.image.topics().len(),
        "partitions": plan.image.partition_count(),
        "brokers": plan.image.brokers().len(),
        "may_be_lost": MAY_BE_LOST,
    })
}

fn unseen_voters(plan: &Recovery) -> Vec<i32> {
    let unseen = plan.voters.iter().filter(|voter| plan.survivors.iter().all(|it| it.node != **voter));
    unseen.map(|voter| voter.0).collect()
}
