//! HDFS, through its REST API: <https://hadoop.apache.org/docs/stable/hadoop-project-dist/hadoop-hdfs/WebHDFS.html>.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::Deserialize;
use serde_json::Value;

use super::{Entry, INCOMING, Outcome, Page, Tree, parent};
use crate::error::{fault_of_connection, root_cause};
use crate::options::{Options, invalid};
use crate::{Fault, OpenError, StoreError};

const API: &str = "/webhdfs/v1";

pub struct Hdfs {
    client: Client,
    /// The root, at each name node.
    roots: Vec<Url>,
    /// The one that answered last.
    active: AtomicUsize,
    identity: Vec<(&'static str, String)>,
    replication: Option<String>,
}

impl Hdfs {
    pub const OPTIONS: &[&str] = &["delegation_token", "replication", "standbys", "user"];

    pub fn open(url: &Url, prefix: &str, options: &Options) -> Result<Hdfs, OpenError> {
        let is_secure = url.scheme() == "swebhdfs";
        let (scheme, usual_port) = if is_secure { ("https", 9871) } else { ("http", 9870) };
        let root_at = |address: &str| Url::parse(&format!("{scheme}://{address}{API}/{prefix}")).ok();
        let first = format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(usual_port));
        let first =
            root_at(&first).ok_or_else(|| OpenError("remote.storage.url names no valid host".into()))?;
        let mut roots = vec![first];
        for address in options.get("standbys").into_iter().flat_map(|list| list.split(',')).map(str::trim) {
            let is_address = address.contains(':') && !address.contains(['/', '@']);
            let root = root_at(address).filter(|_| is_address);
            roots
                .push(root.ok_or_else(|| invalid("standbys", "is not valid: expected a list of HOST:PORT"))?);
        }
        let client = Client::builder()
            .http1_only()
            .https_only(is_secure)
            // A body must go only to where the name node points.
            .redirect(redirect::Policy::none())
            .timeout(options.timeout()?)
            .connect_timeout(options.connect_timeout()?)
            .tls_certs_merge(options.authorities(Certificate::from_pem_bundle)?)
            .build()
            .map_err(|error| OpenError(format!("cannot set up WebHDFS: {}", root_cause(&error))))?;
        let identity = [("user.name", "user"), ("delegation", "delegation_token")].into_iter();
        let identity =
            identity.filter_map(|(key, option)| Some((key, options.get(option)?.to_owned()))).collect();
        let replication = options.number("replication")?.map(|count| count.to_string());
        Ok(Hdfs { client, roots, active: AtomicUsize::new(0), identity, replication })
    }

    fn url(&self, node: usize, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.roots[node].clone();
        url.path_segments_mut().expect("it has a host").pop_if_empty().extend(path.split('/'));
        url.query_pairs_mut().extend_pairs(query).extend_pairs(&self.identity);
        url
    }

    /// Tries each name node, and the first once more, whose connection may only have been stale.
    async fn ask(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Outcome<Response> {
        let first = self.active.load(Ordering::Relaxed);
        let mut attempt = 0;
        loop {
            let node = (first + attempt) % self.roots.len();
            let request = self.client.request(method.clone(), self.url(node, path, query));
            match send(path, request.header(CONTENT_LENGTH, 0)).await {
                Err(error) if error.kind == Fault::Unavailable && attempt < self.roots.len() => attempt += 1,
                outcome => {
                    self.active.store(node, Ordering::Relaxed);
                    return outcome;
                }
            }
        }
    }

    /// For the calls whose answer, if there is one, may be `{"boolean": false}` under 200.
    async fn is_done(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Outcome<bool> {
        let body = body_of(path, self.ask(method, path, query).await?).await?;
        Ok(body.is_empty() || json(path, &body)?["boolean"] == true)
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Outcome<()> {
        // Without `sync_block` a closed file is only in the data nodes' page caches.
        let mut query = vec![("op", "CREATE"), ("createflag", "create,sync_block")];
        query.extend(self.replication.as_deref().map(|count| ("replication", count)));
        let pointed = self.ask(Method::PUT, path, &query).await?;
        let target = data_node(&pointed).ok_or_else(|| unlike_hdfs(path, "CREATE names no data node"))?;
        let upload = self.client.put(target).header(CONTENT_TYPE, "application/octet-stream");
        match send(path, upload.header(CONTENT_LENGTH, bytes.len()).body(bytes)).await?.status() {
            StatusCode::CREATED => Ok(()),
            status => Err(unlike_hdfs(path, &format!("a data node answers {status}"))),
        }
    }

    /// By a call that a standby refuses.
    async fn find_active(&self) -> Outcome<()> {
        self.is_done(Method::PUT, INCOMING, &[("op", "MKDIRS")]).await.map(drop)
    }

    async fn remove(&self, path: &str) -> Outcome<()> {
        let is_done = self.is_done(Method::DELETE, path, &[("op", "DELETE"), ("recursive", "false")]).await?;
        if is_done { Ok(()) } else { Err(StoreError::new(Fault::Missing, path, "nothing was deleted")) }
    }
}

impl Tree for Hdfs {
    /// The last name so far.
    type Cursor = String;

    async fn write(&self, path: &str, bytes: Bytes) -> Outcome<()> {
        match self.create(path, bytes.clone()).await {
            // A standby points to a data node as the active one does, and only that learns better.
            Err(error) if error.cause.contains("StandbyException") => {
                self.find_active().await?;
                self.create(path, bytes).await
            }
            outcome => outcome,
        }
    }

    async fn rename(&self, from: &str, to: &str) -> Outcome<()> {
        let root = self.roots[0].path()[API.len()..].trim_end_matches('/');
        let destination = format!("{root}/{to}");
        let query = [("op", "RENAME"), ("destination", &destination), ("renameoptions", "OVERWRITE")];
        if self.is_done(Method::PUT, parent(to).unwrap_or_default(), &[("op", "MKDIRS")]).await?
            && self.is_done(Method::PUT, from, &query).await?
        {
            return Ok(());
        }
        Err(StoreError::new(Fault::Missing, to, "the name node did not move the file"))
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Outcome<Bytes> {
        let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX).to_string();
        let bounds = range.map(|Range { start, end }| (signed(start), signed(end - start)));
        let mut query = vec![("op", "OPEN")];
        if let Some((offset, length)) = &bounds {
            query.extend([("offset", offset.as_str()), ("length", length.as_str())]);
        }
        let mut response = match self.ask(Method::GET, path, &query).await {
            Err(error) if error.cause.contains("out of the range") => return Ok(Bytes::new()),
            outcome => outcome?,
        };
        // A gateway answers by itself.
        if let Some(target) = data_node(&response) {
            response = send(path, self.client.get(target)).await?;
        }
        body_of(path, response).await
    }

    async fn page(&self, folder: &str, from: Option<String>) -> Outcome<Page<String>> {
        let mut query = vec![("op", "LISTSTATUS_BATCH")];
        // Hadoop's manual spells it `startAfter`, which its name node ignores.
        query.extend(from.as_deref().map(|name| ("startafter", name)));
        let answer = json(folder, &body_of(folder, self.ask(Method::GET, folder, &query).await?).await?)?;
        let listing = &answer["DirectoryListing"];
        let found = Vec::<FileStatus>::deserialize(&listing["partialListing"]["FileStatuses"]["FileStatus"]);
        let found = found.map_err(|error| unlike_hdfs(folder, &error.to_string()))?;
        let next = found.last().filter(|_| listing["remainingEntries"] != 0).map(|it| it.path_suffix.clone());
        if next.is_some() && next == from {
            return Err(unlike_hdfs(folder, "its listing does not advance"));
        }
        Ok(Page { entries: found.into_iter().map(Entry::from).collect(), next })
    }

    async fn remove_file(&self, path: &str) -> Outcome<()> {
        self.remove(path).await
    }

    async fn remove_folder(&self, path: &str) -> Outcome<()> {
        self.remove(path).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileStatus {
    path_suffix: String,
    r#type: String,
    length: u64,
    modification_time: u64,
}

impl From<FileStatus> for Entry {
    fn from(status: FileStatus) -> Entry {
        let modified = UNIX_EPOCH + Duration::from_millis(status.modification_time);
        Entry {
            name: status.path_suffix,
            is_folder: status.r#type == "DIRECTORY",
            size: status.length,
            modified,
        }
    }
}

async fn send(path: &str, request: RequestBuilder) -> Outcome<Response> {
    let response = request.send().await.map_err(|error| unanswered(path, error))?;
    let status = response.status();
    if status.is_success() || status == StatusCode::TEMPORARY_REDIRECT {
        return Ok(response);
    }
    let body = response.bytes().await.map_err(|error| unanswered(path, error))?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let field = |name: &str| answer["RemoteException"][name].as_str().unwrap_or_default();
    let kind = match (status.as_u16(), field("exception")) {
        (_, "FileNotFoundException") => Fault::Missing,
        // Every IOException is a 403: a standby, safe mode, too few data nodes.
        (401, _) | (403, "" | "AccessControlException" | "InvalidToken" | "SecurityException") => {
            Fault::Denied
        }
        (403 | 408 | 429 | 500.., _) => Fault::Unavailable,
        _ => Fault::Misconfigured,
    };
    let message = field("message").lines().next().unwrap_or_default();
    Err(StoreError::new(kind, path, format!("{status} {} {message}", field("exception")).trim_end()))
}

fn data_node(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

async fn body_of(path: &str, response: Response) -> Outcome<Bytes> {
    if response.status() != StatusCode::OK {
        return Err(unlike_hdfs(path, &format!("the answer is {}", response.status())));
    }
    response.bytes().await.map_err(|error| unanswered(path, error))
}

fn json(path: &str, body: &[u8]) -> Outcome<Value> {
    serde_json::from_slice(body).map_err(|error| unlike_hdfs(path, &error.to_string()))
}

fn unanswered(path: &str, error: reqwest::Error) -> StoreError {
    let server = error.url().map(|url| format!("{}: ", url.authority())).unwrap_or_default();
    let cause = root_cause(&error.without_url());
    StoreError::new(fault_of_connection(&cause), path, format_args!("{server}{cause}"))
}

fn unlike_hdfs(path: &str, sign: &str) -> StoreError {
    StoreError::new(Fault::Misconfigured, path, format_args!("this does not look like WebHDFS: {sign}"))
}
