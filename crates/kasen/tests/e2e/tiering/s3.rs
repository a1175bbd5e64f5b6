//! As much of S3 as a node uses, on loopback, with the faults that a real server cannot be told to have.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use tempfile::{NamedTempFile, TempDir};

use super::bucket::files_under;

pub const BUCKET: &str = "bucket";
pub const KEY_ID: &str = "test-key";
pub const SECRET: &str = "test-secret-value";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Up,
    /// Closes each connection without an answer.
    Down,
    /// Holds each request until the condition changes.
    Hanging,
    /// Each request takes that much longer.
    Slow(Duration),
    /// Answers 503 SlowDown.
    Throttling,
    /// Answers 403 AccessDenied.
    Denying,
    /// The same, to all but reads.
    ReadOnly,
}

pub struct StandIn {
    listener: TcpListener,
    server: Arc<Server>,
}

struct Server {
    root: PathBuf,
    /// Where an object is written before it appears whole.
    staging: TempDir,
    /// With the number of requests that have met it.
    condition: Mutex<(Condition, usize)>,
    changed: Condvar,
}

struct Request {
    method: String,
    path: String,
    query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

struct Response {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl StandIn {
    pub fn start(root: &Path) -> StandIn {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Arc::new(Server {
            root: root.to_owned(),
            staging: TempDir::new().unwrap(),
            condition: Mutex::new((Condition::Up, 0)),
            changed: Condvar::new(),
        });
        let stand_in = StandIn { listener: listener.try_clone().unwrap(), server: server.clone() };
        thread::spawn(move || {
            while let Ok((stream, _)) = listener.accept() {
                let server = server.clone();
                thread::spawn(move || server.serve(stream));
            }
        });
        stand_in
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.listener.local_addr().unwrap())
    }

    pub fn set(&self, condition: Condition) {
        *self.server.condition.lock().unwrap() = (condition, 0);
        self.server.changed.notify_all();
    }

    pub fn requests(&self) -> usize {
        self.server.condition.lock().unwrap().1
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.set(Condition::Down);
        // This also wakes the thread that waits to accept.
        rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).unwrap();
    }
}

impl Server {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        while let Some(request) = Request::read(&mut reader)? {
            let is_known = request.headers.get("authorization").is_some_and(|it| it.contains(KEY_ID));
            let Response { status, headers, body } = match self.meet_condition() {
                Condition::Down => break,
                Condition::Throttling => Response::error(503, "SlowDown"),
                Condition::Denying => Response::error(403, "AccessDenied"),
                Condition::ReadOnly if request.method != "GET" => Response::error(403, "AccessDenied"),
                _ if !is_known => Response::error(403, "InvalidAccessKeyId"),
                Condition::Slow(delay) => {
                    thread::sleep(delay);
                    self.answer(&request)?
                }
                _ => self.answer(&request)?,
            };
            let head = format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n{headers}\r\n", body.len());
            stream.write_all(head.as_bytes())?;
            stream.write_all(if request.method == "HEAD" { &[] } else { &body })?;
        }
        Ok(())
    }

    fn meet_condition(&self) -> Condition {
        let mut state = self.condition.lock().unwrap();
        state.1 += 1;
        self.changed.wait_while(state, |state| state.0 == Condition::Hanging).unwrap().0
    }

    fn answer(&self, request: &Request) -> io::Result<Response> {
        let path = &request.path[1..];
        let (bucket, name) = path.split_once('/').unwrap_or((path, ""));
        Ok(match (request.method.as_str(), name) {
            _ if bucket != BUCKET => Response::error(404, "NoSuchBucket"),
            ("GET", "") => self.list(&request.query),
            ("POST", "") => self.delete(&String::from_utf8_lossy(&request.body)),
            ("GET" | "HEAD", _) => self.get(name, request.headers.get("range")),
            ("PUT", _) => self.put(name, &request.body)?,
            ("DELETE", _) => self.delete(&format!("<Key>{name}</Key>")),
            _ => Response::error(501, "NotImplemented"),
        })
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<Response> {
        let (mut staged, path) = (NamedTempFile::new_in(&self.staging)?, self.root.join(name));
        staged.write_all(bytes)?;
        fs::create_dir_all(path.parent().unwrap())?;
        staged.persist(path)?;
        Ok(Response { headers: "etag: \"0\"\r\n".into(), ..Response::ok("") })
    }

    fn get(&self, name: &str, range: Option<&String>) -> Response {
        let Ok(bytes) = fs::read(self.root.join(name)) else { return Response::error(404, "NoSuchKey") };
        let Some((first, last)) = range.and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
        else {
            return Response::ok(bytes);
        };
        let first: usize = first.parse().unwrap();
        if first >= bytes.len() {
            return Response::error(416, "InvalidRange");
        }
        let last = last.parse().unwrap_or(usize::MAX).min(bytes.len() - 1);
        let headers = format!("content-range: bytes {first}-{last}/{}\r\n", bytes.len());
        Response { status: 206, headers, body: bytes[first..=last].to_vec() }
    }

    fn list(&self, query: &BTreeMap<String, String>) -> Response {
        let prefix = query.get("prefix").map_or("", String::as_str);
        let mut entries = BTreeSet::new();
        for (name, size) in files_under(&self.root) {
            let Some(rest) = name.strip_prefix(prefix) else { continue };
            entries.insert(match rest.split_once('/').filter(|_| query.contains_key("delimiter")) {
                Some((folder, _)) => {
                    format!("<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>")
                }
                None => {
                    let modified = "<LastModified>2020-01-01T00:00:00Z</LastModified>";
                    format!("<Contents><Key>{name}</Key><Size>{size}</Size>{modified}</Contents>")
                }
            });
        }
        Response::ok(format!("<ListBucketResult>{}</ListBucketResult>", String::from_iter(entries)))
    }

    fn delete(&self, keys: &str) -> Response {
        let names = keys.split("<Key>").filter_map(|part| Some(part.split_once("</Key>")?.0));
        let deleted = names.map(|name| {
            let _ = fs::remove_file(self.root.join(name));
            format!("<Deleted><Key>{name}</Key></Deleted>")
        });
        Response::ok(format!("<DeleteResult>{}</DeleteResult>", String::from_iter(deleted)))
    }
}

impl Request {
    fn read(reader: &mut BufReader<TcpStream>) -> io::Result<Option<Request>> {
        let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let lines: Vec<String> = lines.collect::<io::Result<_>>()?;
        let mut words = lines.first().into_iter().flat_map(|line| line.split(' '));
        let (Some(method), Some(target)) = (words.next(), words.next()) else { return Ok(None) };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = lines[1..].iter().filter_map(|line| line.split_once(": "));
        let headers =
            BTreeMap::from_iter(headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        let mut body = vec![0; headers.get("content-length").map_or(0, |size| size.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Ok(Some(Request { method: method.into(), path: path.into(), query, headers, body }))
    }
}

impl Response {
    fn ok(body: impl Into<Vec<u8>>) -> Response {
        Response { status: 200, headers: String::new(), body: body.into() }
    }

    fn error(status: u16, code: &str) -> Response {
        Response { status, ..Response::ok(format!("<Error><Code>{code}</Code></Error>")) }
    }
}
