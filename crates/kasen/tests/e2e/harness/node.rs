//! A node with a directory and ports of its own, which it keeps over restarts.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Connection, DEADLINE, Process, kasen};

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

pub struct Node {
    /// First, so that the processes end before their directory is removed.
    runs: Vec<Process>,
    ready: serde_json::Value,
    settings: BTreeMap<String, String>,
    port: Port,
    data_dir: PathBuf,
    home: TempDir,
}

impl Node {
    pub fn start() -> Node {
        Node::with(&[])
    }

    pub fn with(overrides: &[(&str, &str)]) -> Node {
        let (home, port) = (TempDir::new().unwrap(), reserve_port());
        let data_dir = home.path().join("data");
        let ready = serde_json::Value::Null;
        let mut node = Node { runs: Vec::new(), ready, settings: BTreeMap::new(), port, data_dir, home };
        node.set("log.dirs", &node.data_dir.display().to_string());
        node.set("listeners", &format!("PLAINTEXT://127.0.0.1:{}", node.port.number));
        node.set("http.listeners", "http://127.0.0.1:0");
        overrides.iter().for_each(|(key, value)| node.set(key, value));
        node.restart();
        node
    }

    /// Takes effect at the next start.
    pub fn set(&mut self, key: &str, value: &str) {
        self.settings.insert(key.to_owned(), value.to_owned());
    }

    /// Stops the node first, if it runs.
    #[track_caller]
    pub fn restart(&mut self) {
        self.ready = serde_json::from_str(&self.spawn().ready_line()).unwrap();
        self.data_dir = self.ready["data_dir"].as_str().unwrap().into();
    }

    /// Returns the one line with which the start fails.
    #[track_caller]
    pub fn restart_fails(&mut self) -> String {
        self.spawn().failure_line()
    }

    fn spawn(&mut self) -> &mut Process {
        if self.runs.last_mut().is_some_and(Process::is_running) {
            self.stop();
        }
        let mut command = kasen();
        command.current_dir(&self.home).args(["serve", "--json"]);
        command.args(self.settings.iter().map(|(key, value)| format!("--override={key}={value}")));
        self.runs.push(Process::spawn(&mut command));
        self.process()
    }

    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().unwrap()
    }

    /// Ends the node with SIGTERM, and expects it to exit with 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process().signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0));
    }

    pub fn kill(&mut self) {
        self.process().signal(Signal::KILL);
        self.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process().wait()
    }

    pub fn pid(&self) -> u32 {
        self.runs.last().unwrap().pid()
    }

    /// What all its runs have logged.
    pub fn logs(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    /// The first of `log.dirs`.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The first client listener, as advertised.
    pub fn address(&self) -> String {
        self.ready["bootstrap_servers"].as_str().unwrap().to_owned()
    }

    pub fn port(&self) -> u16 {
        self.address().rsplit(':').next().unwrap().parse().unwrap()
    }

    /// A client listener, as advertised.
    pub fn listener(&self, name: &str) -> String {
        self.ready["listeners"][name].as_str().expect("the node has that listener").to_owned()
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.address())
    }

    pub fn http_url(&self) -> Option<&str> {
        self.ready["http_url"].as_str()
    }

    pub fn http_get(&self, path: &str) -> (u16, String) {
        http_get(self.http_url().expect("HTTP is on"), path)
    }

    /// The value of a metric that has no labels.
    pub fn metric(&self, name: &str) -> usize {
        let (_, metrics) = self.http_get("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in\n{metrics}")).parse().unwrap()
    }
}

/// The status and the body.
pub fn http_get(url: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").expect("a whole response");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}
