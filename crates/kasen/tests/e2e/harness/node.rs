//! A node with a directory and ports of its own, which it keeps over restarts.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::links::Front;
use super::{Connection, Process, Stream, eventually, kasen};

/// A loopback port that is bound but not listened on. The kernel then hands it to nobody who asks for a
/// free port, yet lets a node listen on it, so no other test can take it while the node is down.
pub struct Port {
    pub number: u16,
    _reservation: TcpSocket,
}

pub fn reserve_port() -> Port {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    Port { number: socket.local_addr().unwrap().port(), _reservation: socket }
}

/// Connects to an address, with whatever TLS and login the listener there demands.
pub type Opener = Arc<dyn Fn(&str) -> io::Result<Connection> + Send + Sync>;

pub struct Node {
    /// What `connect` and a cluster's own requests use.
    pub opener: Opener,
    /// First, so that the processes end before their directory is removed.
    runs: Vec<Process>,
    is_paused: bool,
    /// What it printed when it last got ready, or before that what it is going to print.
    ready: serde_json::Value,
    settings: BTreeMap<String, String>,
    ports: Vec<Port>,
    front: Option<Front>,
    controller_address: Option<String>,
    data_dir: PathBuf,
    home: TempDir,
}

impl Node {
    pub fn start() -> Node {
        Node::with(&[])
    }

    pub fn with(overrides: &[(&str, &str)]) -> Node {
        let mut node = Node::prepare(overrides);
        node.restart();
        node
    }

    /// Not started yet.
    pub fn prepare(overrides: &[(&str, &str)]) -> Node {
        let (mut node, port) = (Node::unstarted(), reserve_port());
        node.set("listeners", &format!("PLAINTEXT://127.0.0.1:{}", port.number));
        node.set("http.listeners", "http://127.0.0.1:0");
        node.ports.push(port);
        overrides.iter().for_each(|(key, value)| node.set(key, value));
        node
    }

    fn unstarted() -> Node {
        let home = TempDir::new().unwrap();
        let data_dir = home.path().join("data");
        Node {
            opener: Arc::new(Connection::try_open),
            runs: Vec::new(),
            is_paused: false,
            ready: json!({}),
            settings: [("log.dirs".to_owned(), data_dir.display().to_string())].into(),
            ports: Vec::new(),
            front: None,
            controller_address: None,
            data_dir,
            home,
        }
    }

    /// A node for a cluster, whose addresses are known before it starts.
    pub(super) fn member(listeners: Vec<(&str, Port)>, mut front: Option<Front>) -> Node {
        let (mut node, http_port) = (Node::unstarted(), reserve_port());
        let (mut bound, mut advertised) = (Vec::new(), Vec::new());
        for (name, port) in listeners {
            let address =
                format!("127.0.0.1:{}", front.as_mut().map_or(port.number, |it| it.route(port.number)));
            bound.push(format!("{name}://127.0.0.1:{}", port.number));
            advertised.push(format!("{name}://{address}"));
            match name {
                "CONTROLLER" => node.controller_address = Some(address),
                _ => node.ready["bootstrap_servers"] = json!(address),
            }
            node.ports.push(port);
        }
        let http_url = format!("http://127.0.0.1:{}", http_port.number);
        node.set("listeners", &bound.join(","));
        node.set("advertised.listeners", &advertised.join(","));
        node.set("http.listeners", &http_url);
        node.ready["http_url"] = json!(http_url);
        node.ports.push(http_port);
        node.front = front;
        node
    }

    /// Keeps the metadata apart, so that any of them may fail.
    pub(super) fn use_log_dirs(&mut self, count: usize) {
        let within = |name: &str| self.home.path().join(name).display().to_string();
        let log_dirs = Vec::from_iter((0..count).map(|index| within(&format!("data-{index}"))));
        self.set("metadata.log.dir", &within("metadata"));
        self.set("log.dirs", &log_dirs.join(","));
        self.data_dir = log_dirs[0].clone().into();
    }

    /// Takes effect at the next start.
    pub fn set(&mut self, key: &str, value: &str) {
        self.settings.insert(key.to_owned(), value.to_owned());
    }

    /// Stops the node first, if it runs.
    #[track_caller]
    pub fn restart(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        self.ready = serde_json::from_str(&self.process().ready_line()).unwrap();
        self.data_dir = self.ready["data_dir"].as_str().unwrap().into();
    }

    /// Returns the one line with which the start fails.
    #[track_caller]
    pub fn restart_fails(&mut self) -> String {
        self.spawn().failure_line()
    }

    pub(super) fn spawn(&mut self) -> &mut Process {
        if self.is_running() {
            self.stop();
        }
        let mut command = kasen();
        command.current_dir(&self.home).args(["serve", "--json"]);
        command.args(self.settings.iter().map(|(key, value)| format!("--override={key}={value}")));
        let mut process = Process::spawn(&mut command);
        if let Some(id) = self.settings.get("node.id") {
            process.name = format!("node {id}");
        }
        self.front.iter_mut().for_each(|front| front.open(process.pid()));
        self.runs.push(process);
        self.is_paused = false;
        self.process()
    }

    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().unwrap()
    }

    /// Ends the node with SIGTERM, and expects it to exit with 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        if self.is_paused {
            self.resume();
        }
        assert_eq!(self.wait().code(), Some(0));
    }

    pub fn kill(&mut self) {
        // First, or whoever notices the end and calls at once would get through.
        self.front.iter_mut().for_each(Front::close);
        self.process().signal(Signal::KILL);
        self.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        let status = self.process().wait();
        self.front.iter_mut().for_each(Front::close);
        status
    }

    /// Returns once none of its threads runs any more.
    pub fn pause(&mut self) {
        self.process().signal(Signal::STOP);
        let pid = Pid::from_raw(self.pid().cast_signed()).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
        self.is_paused = true;
    }

    pub fn resume(&mut self) {
        self.process().signal(Signal::CONT);
        self.is_paused = false;
    }

    /// Kills it, if it runs, and removes all its directories.
    pub fn wipe(&mut self) {
        if self.is_running() {
            self.kill();
        }
        for dir in self.log_dirs().into_iter().chain([self.metadata_dir()]) {
            if dir.exists() {
                std::fs::remove_dir_all(dir).unwrap();
            }
        }
    }

    fn is_running(&self) -> bool {
        self.runs.last().is_some_and(Process::is_running)
    }

    /// Whether it runs, has got ready, and is not paused.
    pub fn is_up(&self) -> bool {
        self.is_running()
            && !self.is_paused
            && self.runs.last().is_some_and(|run| run.stdout().ends_with('\n'))
    }

    pub fn pid(&self) -> u32 {
        self.runs.last().unwrap().pid()
    }

    /// What all its runs have logged.
    pub fn logs(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("the node logs {text:?}"), || self.logs().contains(text));
    }

    pub fn log_dirs(&self) -> Vec<PathBuf> {
        self.settings["log.dirs"].split(',').map(|dir| self.home.path().join(dir)).collect()
    }

    pub fn metadata_dir(&self) -> PathBuf {
        let chosen = self.settings.get("metadata.log.dir");
        chosen.map_or_else(|| self.log_dirs().remove(0), |dir| self.home.path().join(dir))
    }

    /// The first of `log.dirs`.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The first client listener, as advertised.
    pub fn address(&self) -> String {
        self.ready["bootstrap_servers"].as_str().unwrap().to_owned()
    }

    pub fn controller_address(&self) -> String {
        self.controller_address.clone().expect("the node is a controller of a cluster")
    }

    pub fn port(&self) -> u16 {
        self.address().rsplit(':').next().unwrap().parse().unwrap()
    }

    /// A client listener, as advertised.
    pub fn listener(&self, name: &str) -> String {
        self.ready["listeners"][name].as_str().expect("the node has that listener").to_owned()
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        self.try_connect().expect("the node accepts a connection")
    }

    pub fn try_connect(&self) -> io::Result<Connection> {
        (self.opener)(&self.address())
    }

    pub fn http_url(&self) -> Option<&str> {
        self.ready["http_url"].as_str()
    }

    pub fn http_get(&self, path: &str) -> (u16, String) {
        http_get(self.http_url().expect("HTTP is on"), path)
    }

    /// The value of a metric, whose labels, if any, are part of the name.
    pub fn metric(&self, name: &str) -> usize {
        let (_, metrics) = self.http_get("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in\n{metrics}")).parse().unwrap()
    }
}

/// The status and the body.
pub fn http_get(url: &str, path: &str) -> (u16, String) {
    let mut stream = Stream::open(url.trim_start_matches("http://"), None).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect("a whole response");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
