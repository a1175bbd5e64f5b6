//! Proxies in front of a node's listeners, so that a test can cut the network between two nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::{Port, reserve_port};

/// What the proxies of one cluster share.
#[derive(Default)]
pub struct Links {
    /// The calling node, then the called one.
    cuts: Mutex<BTreeSet<(i32, i32)>>,
    pids: Mutex<BTreeMap<i32, u32>>,
}

impl Links {
    pub fn cut(&self, from: i32, to: i32) {
        self.cuts.lock().unwrap().insert((from, to));
    }

    pub fn is_cut(&self, from: i32, to: i32) -> bool {
        self.cuts.lock().unwrap().contains(&(from, to))
    }

    pub fn heal(&self) {
        self.cuts.lock().unwrap().clear();
    }
}

/// The proxies of one node. While the node is down they refuse connections, as it would.
pub struct Front {
    id: i32,
    links: Arc<Links>,
    /// A proxy's port, and that of the listener behind it.
    routes: Vec<(Port, u16)>,
    listeners: Vec<TcpListener>,
}

impl Front {
    pub fn new(id: i32, links: Arc<Links>) -> Front {
        Front { id, links, routes: Vec::new(), listeners: Vec::new() }
    }

    /// Returns the port to advertise for that of a listener.
    pub fn route(&mut self, target: u16) -> u16 {
        let port = reserve_port();
        let number = port.number;
        self.routes.push((port, target));
        number
    }

    pub fn open(&mut self, pid: u32) {
        self.close();
        self.links.pids.lock().unwrap().insert(self.id, pid);
        for (port, target) in &self.routes {
            let listener = TcpListener::bind(("127.0.0.1", port.number)).unwrap();
            self.listeners.push(listener.try_clone().unwrap());
            let (to, links, target) = (self.id, self.links.clone(), *target);
            thread::spawn(move || {
                while let Ok((caller, peer)) = listener.accept() {
                    let ports = (peer.port(), listener.local_addr().unwrap().port());
                    relay(
                        caller,
                        target,
                        Call { to, ports, from: OnceLock::new(), looks: 0.into(), links: links.clone() },
                    );
                }
            });
        }
    }

    pub fn close(&mut self) {
        for listener in self.listeners.drain(..) {
            // This also wakes the thread that waits to accept.
            rustix::net::shutdown(&listener, rustix::net::Shutdown::Both).unwrap();
        }
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.close();
        self.links.heal();
    }
}

fn relay(caller: TcpStream, target: u16, call: Call) {
    let Ok(node) = TcpStream::connect(("127.0.0.1", target)) else { return };
    let call = Arc::new(call);
    for (source, sink) in [(&caller, &node), (&node, &caller)] {
        let (mut source, mut sink, call) =
            (source.try_clone().unwrap(), sink.try_clone().unwrap(), call.clone());
        thread::spawn(move || {
            let _ = sink.set_nodelay(true);
            let mut buffer = vec![0; 64 << 10];
            loop {
                let count = source.read(&mut buffer).unwrap_or(0);
                // Like TCP, this delivers late what it could not deliver at once, and the end too.
                while call.is_cut() {
                    thread::sleep(Duration::from_millis(20));
                }
                if count == 0 || sink.write_all(&buffer[..count]).is_err() {
                    let _ = sink.shutdown(Shutdown::Both);
                    return;
                }
            }
        });
    }
}

/// No older than this call. Reading it is slow, so those who ask together share one reading: many at once
/// would starve the nodes, whose calls would time out and bring yet more connections to look up.
fn socket_table() -> Arc<str> {
    static LAST: Mutex<Option<(Instant, Arc<str>)>> = Mutex::new(None);
    let asked = Instant::now();
    let mut last = LAST.lock().unwrap();
    last.take_if(|(begun, _)| *begun < asked);
    let read = || (Instant::now(), fs::read_to_string("/proc/net/tcp").unwrap().into());
    last.get_or_insert_with(read).1.clone()
}

/// One connection to a proxy.
struct Call {
    to: i32,
    /// The caller's and the proxy's.
    ports: (u16, u16),
    /// None within stands for the test itself.
    from: OnceLock<Option<i32>>,
    looks: AtomicU32,
    links: Arc<Links>,
}

impl Call {
    fn is_cut(&self) -> bool {
        if self.links.cuts.lock().unwrap().iter().all(|(_, to)| *to != self.to) {
            return false;
        }
        // A caller that is not found has gone, or is found at the next look. Meanwhile nothing passes. Looks
        // are costly, and endless ones for callers that have timed out would make others time out.
        let look = || (self.looks.fetch_add(1, Ordering::Relaxed) < 4).then(|| self.find_caller()).flatten();
        let Some(from) = self.from.get().copied().or_else(look) else { return true };
        self.from.get_or_init(|| from).is_some_and(|from| self.links.is_cut(from, self.to))
    }

    /// All nodes call from the same address, so only the kernel knows whose socket it is.
    fn find_caller(&self) -> Option<Option<i32>> {
        let ends = format!(":{:04X} 0100007F:{:04X} ", self.ports.0, self.ports.1);
        let sockets = socket_table();
        let inode = sockets.lines().find(|line| line.contains(&ends))?.split_whitespace().nth(9)?;
        let socket = format!("socket:[{inode}]");
        let owns = |pid: u32| {
            let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            files.filter_map(|file| fs::read_link(file.path()).ok()).any(|link| link.as_os_str() == &*socket)
        };
        let pids = self.links.pids.lock().unwrap().clone();
        let node = pids.into_iter().find(|(_, pid)| owns(*pid)).map(|(id, _)| Some(id));
        node.or_else(|| owns(std::process::id()).then_some(None))
    }
}
