//! `kasen serve`: a node from its start to its end.

use std::future::{Pending, pending};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kasen_broker::{Broker, Certificates, Web};
use kasen_connect::plugin::Plugin;
use kasen_env::Env;
use kasen_http::{Limits, Server};
use kasen_settings::{Address, CONTAINER_FILE, Files, HTTP_LISTENER, Notice, Settings, Sources};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

use crate::logging;
use crate::services::Services;

/// A node that is not ready has acknowledged nothing, so its exit need not wait for a long recovery.
const UNREADY_STOP_WITHIN: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = "Settings have Apache Kafka's names. KAFKA_* variables win over the file, and \
                        --override wins over both.")]
pub struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
    /// For tests: use free ports and a temporary directory that is removed on exit; implies --json
    #[arg(long)]
    ephemeral: bool,
    /// Once ready, print the addresses as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// A settings file, such as Kafka's server.properties
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Set one setting; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Take the defaults of Kafka's image: every interface, /var/lib/kafka/data, and any
    /// server.properties in /mnt/shared/config
    #[arg(long)]
    container: bool,
}

/// Not left to clap, whose error would repeat what may be a secret.
fn key_and_value(text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').context("--override expects KEY=VALUE, such as num.partitions=3")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Args {
    pub fn ephemeral(overrides: Vec<String>) -> Args {
        let settings = SettingsArgs { file: None, overrides, container: false };
        Args { settings, ephemeral: true, json: false }
    }
}

/// The first of each kind.
pub struct Addresses {
    pub kafka: Option<String>,
    pub http: Option<String>,
}

pub async fn run(args: Args, connectors: Vec<Plugin>) -> Result<()> {
    run_during(args, connectors, None::<fn(Addresses) -> Pending<Result<()>>>).await
}

/// Any `work` begins once the node is ready, in place of its announcement, and the node ends with it.
pub async fn run_during(
    args: Args,
    connectors: Vec<Plugin>,
    work: Option<impl AsyncFnOnce(Addresses) -> Result<()>>,
) -> Result<()> {
    // First, so that no signal can come between making the directory and being able to remove it.
    let mut stop = StopSignals::listen()?;
    let scratch = args.ephemeral.then(|| tempfile::TempDir::with_prefix("kasen-")).transpose();
    let scratch = scratch.context("cannot make a temporary directory; point TMPDIR at a writable one")?;
    let ephemeral = scratch.as_ref().map(|dir| ephemeral_overrides(dir.path())).unwrap_or_default();
    let (settings, notices) = args.settings.load(ephemeral)?;
    logging::start(&settings)?;
    logging::exit_on_panic();
    raise_descriptor_limit();

    // HTTP comes first, so that /live answers during a long recovery.
    let env = Env::os();
    let certificates = Arc::new(Certificates::load(&env, &settings)?);
    let (web, acceptor) = (Arc::new(Web::default()), certificates.acceptor(HTTP_LISTENER).cloned());
    let data_dir = std::path::absolute(&settings.log_dirs[0])?;
    let services = Services::new(&settings, &data_dir, connectors);
    let routes = services.routes(&web);
    let http =
        Server::start(&*env.net, &settings.http, Limits::default(), routes, web.clone(), acceptor).await?;
    let broker = tokio::select! {
        opened = Broker::open_with(env, settings, certificates) => opened?,
        // An ephemeral node opens at once, and must be still before its directory goes.
        _ = stop.next(), if !args.ephemeral => return Ok(()),
    };
    let broker = web.attach(broker);
    services.prepare(broker);
    tokio::select! {
        joined = broker.join() => joined?,
        signal = stop.next(), if !args.ephemeral => {
            tracing::info!(signal, "stopping before it was ready");
            return timeout(UNREADY_STOP_WITHIN, broker.shutdown()).await.unwrap_or(Ok(())).map_err(Into::into);
        }
    }
    services.start(broker);
    // Not earlier, so that a start that fails prints its one line and nothing else.
    notices.iter().for_each(log_notice);
    let work = async {
        let Some(work) = work else {
            announce(broker, &http, &data_dir, args.json || args.ephemeral);
            return pending().await;
        };
        work(Addresses {
            kafka: kafka_addresses(broker).into_iter().next(),
            http: http.urls().first().cloned(),
        })
        .await
    };
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        cause = broker.failed() => bail!(cause),
        signal = stop.next() => {
            tracing::info!(signal, "stopping");
            Ok(())
        }
    };
    // Further signals are ignored, because wrappers such as `timeout` send one twice.
    services.stop().await;
    broker.shutdown().await?;
    tracing::info!("stopped");
    outcome.and(scratch.map_or(Ok(()), |dir| dir.close().context("cannot remove the temporary directory")))
}

impl SettingsArgs {
    /// `preset` wins over all but `--override`.
    pub fn load(&self, preset: Vec<(String, String)>) -> Result<(Settings, Vec<Notice>)> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| {
                anyhow!(
                    "cannot read the settings file {}: {error}; check its path and permissions",
                    path.display()
                )
            })
        };
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let overrides: Vec<_> =
            self.overrides.iter().map(|text| key_and_value(text)).collect::<Result<_>>()?;
        // A mounted file that cannot be looked at is an error, since it may be what secures the node.
        let mounted = Some(PathBuf::from(CONTAINER_FILE))
            .filter(|file| self.container && file.try_exists().unwrap_or(true));
        let sources = Sources {
            file: self.file.as_ref().or(mounted.as_ref()).map(read).transpose()?.unwrap_or_default(),
            environment: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
            overrides: preset.into_iter().chain(overrides).collect(),
        };
        let files = Files { read: |path| std::fs::read(path), real_path: |path| std::fs::canonicalize(path) };
        let sources = if self.container { sources.in_container(files)? } else { sources };
        Ok(Settings::load_with(&sources, files)?)
    }
}

/// Replaces every directory and address that the file or the environment may name.
fn ephemeral_overrides(scratch: &Path) -> Vec<(String, String)> {
    let overrides = [
        ("log.dirs", &*scratch.to_string_lossy()),
        ("metadata.log.dir", ""),
        ("listeners", "PLAINTEXT://localhost:0"),
        ("advertised.listeners", ""),
        ("controller.listener.names", ""),
        ("controller.quorum.bootstrap.servers", ""),
        ("controller.quorum.voters", ""),
        ("inter.broker.listener.name", ""),
        ("process.roles", "broker,controller"),
        ("http.listeners", "http://localhost:0"),
    ];
    overrides.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// The usual soft limit of 1,024 is far too few for connections and segments.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

fn log_notice(notice: &Notice) {
    if notice.is_warning() { tracing::warn!("{notice}") } else { tracing::info!("{notice}") }
}

fn kafka_addresses(broker: &Broker) -> Vec<String> {
    broker.endpoints().iter().map(|at| Address { host: at.host.clone(), port: at.port }.to_string()).collect()
}

fn announce(broker: &Broker, http: &Server, data_dir: &Path, as_json: bool) {
    let (endpoints, addresses) = (broker.endpoints(), kafka_addresses(broker));
    let list = |all: &[String]| if all.is_empty() { "no address".to_owned() } else { all.join(" and ") };
    let (kafka, urls) = (list(&addresses), list(http.urls()));
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        cluster_id = broker.cluster_id(),
        data_dir = %data_dir.display(),
        kafka,
        http = urls,
        "ready"
    );
    let line = if as_json {
        let names = endpoints.iter().map(|endpoint| endpoint.listener.as_str());
        serde_json::json!({
            "bootstrap_servers": addresses.first(),
            "http_url": http.urls().first(),
            "data_dir": data_dir.to_string_lossy(),
            "listeners": serde_json::Value::from_iter(names.zip(addresses.iter().cloned())),
        })
        .to_string()
    } else {
        format!("Kasen is ready: Kafka on {kafka}, HTTP on {urls}")
    };
    // A node is no less useful because nobody reads its output.
    let _ = writeln!(io::stdout(), "{line}");
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn listen() -> io::Result<StopSignals> {
        Ok(StopSignals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) -> &'static str {
        tokio::select! {
            _ = self.terminate.recv() => "SIGTERM",
            _ = self.interrupt.recv() => "SIGINT",
        }
    }
}
