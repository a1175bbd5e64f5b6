//! The commands that talk to a cluster.

mod acls;
mod admin;
mod consume;
mod http;
mod produce;
mod quotas;
mod schemas;
mod skew;
mod sql;
mod status;
mod transactions;
mod users;

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::process::{Command, Output};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use serde_json::Value;

use crate::harness::*;

/// Runs commands against a node of its own. Arguments are separated by spaces.
struct Shell {
    node: Node,
    /// Issued the certificate of a secured node.
    authority: Option<Authority>,
}

impl Shell {
    /// With a topic `orders`.
    fn new(partitions: i32) -> Shell {
        let node = Node::with(crate::client::SETTINGS);
        node.connect().create_topic("orders", partitions, &[]);
        Shell { node, authority: None }
    }

    /// With TLS, logins and ACLs. Commands run as the super user.
    fn secured() -> Shell {
        let authority = Authority::new();
        let own = authority.issue("CN=node");
        let listeners = [
            ("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL"),
            ("listener.name.plaintext.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"),
        ];
        let node = crate::security::node_with(
            &[crate::client::SETTINGS, &authority.settings(Some(&own)), &listeners].concat(),
        );
        Shell { node, authority: Some(authority) }
    }

    fn command(&self, arguments: &str) -> Command {
        match self.authority {
            Some(_) => self.as_user("PLAIN", "admin", "admin-secret", arguments),
            None => self.unsecured(arguments),
        }
    }

    /// The password comes from the environment.
    fn as_user(&self, mechanism: &str, user: &str, password: &str, arguments: &str) -> Command {
        let authority = self.authority.as_ref().unwrap();
        let module = if mechanism == "PLAIN" { "plain.Plain" } else { "scram.Scram" };
        let config = authority.file(format!(
            "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location={}\n\
             config.providers=env\n\
             config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n\
             sasl.mechanism={mechanism}\n\
             sasl.jaas.config=org.apache.kafka.common.security.{module}LoginModule required \
             username=\"{user}\" password=\"${{env:PASSWORD}}\";",
            authority.truststore
        ));
        let mut command = self.unsecured(arguments);
        command.args(["--command-config", &config]).env("PASSWORD", password);
        command
    }

    fn unsecured(&self, arguments: &str) -> Command {
        let mut command = kasen();
        command.args(arguments.split(' ')).args(["-b", &self.node.address()]);
        command
    }

    fn run(&self, arguments: &str, input: &[u8]) -> Output {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        self.command(arguments).stdin(stdin).output().unwrap()
    }

    #[track_caller]
    fn pipe(&self, arguments: &str, input: &[u8]) -> Vec<u8> {
        let output = self.run(arguments, input);
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), ""),
            "{arguments}"
        );
        output.stdout
    }

    #[track_caller]
    fn text(&self, arguments: &str) -> String {
        String::from_utf8(self.pipe(arguments, b"")).unwrap()
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, arguments: &str, input: &[u8], mentions: &[&str]) {
        assert_fails(self.run(arguments, input), mentions);
    }
}

#[track_caller]
fn assert_fails(output: Output, mentions: &[&str]) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && stderr.lines().count() == 1, "{:?}: {stderr}", output.status);
    assert_mentions(&stderr, mentions);
}

fn file_of(content: &[u8]) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(content).unwrap();
    file
}

/// The two ends of a pseudo-terminal: a screen that can be read without waiting, and a program's side.
fn terminal() -> (File, File) {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, []).unwrap();
    let device =
        rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    rustix::io::ioctl_fionbio(&screen, true).unwrap();
    (screen.into(), device.into())
}

#[track_caller]
fn await_text(screen: &mut File, shown: &mut Vec<u8>, text: &str) {
    retry(text, || {
        assert_eq!(screen.read_to_end(shown).unwrap_err().kind(), ErrorKind::WouldBlock);
        let shown = String::from_utf8_lossy(shown);
        if shown.contains(text) { Ok(()) } else { Err(shown.into()) }
    });
}

#[test]
fn a_cluster_that_is_not_there_is_reported_at_once() {
    let port = reserve_port();
    let address = format!("127.0.0.1:{}", port.number);
    for command in
        ["topic list", "produce t", "consume t", "group list", "transaction list", "cluster status"]
    {
        assert_fails(
            kasen().args(command.split(' ')).args(["-b", &address]).output().unwrap(),
            &[&address, "-b"],
        );
    }
    assert_fails(
        kasen().args(["topic", "list", "-b", "no-port"]).output().unwrap(),
        &["no-port", "HOST:PORT"],
    );
}

#[test]
fn the_command_config_is_obeyed_or_refused() {
    let shell = Shell::new(1);
    let saved = file_of(
        format!("\u{feff}bootstrap.servers = {}\r\n# mine\r\nacks=1", shell.node.address()).as_bytes(),
    );
    let output = kasen().args(["topic", "list", "--command-config"]).arg(saved.path()).output().unwrap();
    assert_mentions(&String::from_utf8(output.stdout).unwrap(), &["orders"]);

    let secure = file_of(b"ssl.truststore.location=ca.pem");
    let with = |path: &std::path::Path| format!("topic list --command-config {}", path.display());
    shell.fails(&with(secure.path()), b"", &["ssl.truststore.location", "without security.protocol"]);
    shell.fails(&with(&secure.path().with_extension("gone")), b"", &["--command-config", ".gone"]);
}

#[test]
fn keys_that_only_tune_are_listed_once_and_stop_nothing() {
    let shell = Shell::new(1);
    let tuned = file_of(b"reconnect.backoff.ms=50\nsend.buffer.bytes=131072\nmetrics.num.samples=3\n");
    for command in
        ["topic list", "produce orders", "consume orders --until-end", "group list", "cluster status"]
    {
        let output = shell.run(&format!("{command} --command-config {}", tuned.path().display()), b"a\n");
        let notice = "note: these keys of --command-config have no effect here: metrics.num.samples, reconnect.backoff.ms\n";
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), notice),
            "{command}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let shell = Shell::new(1);
    shell.pipe("produce orders", b"a\nb\n");
    for arguments in ["topic list", "cluster status", "consume orders --from-beginning --group billing"] {
        // A socket, unlike a pipe, stays shut even if another test's child inherits the far end.
        let (stdout, _far_end) = std::os::unix::net::UnixStream::pair().unwrap();
        stdout.shutdown(std::net::Shutdown::Write).unwrap();
        let output = shell.command(arguments).stdout(std::os::fd::OwnedFd::from(stdout)).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{arguments}");
    }
    assert_eq!(shell.text("consume orders --from-beginning --group billing --until-end"), "a\nb\n");
}
