//! Pull queries of tables. A search goes from node to node, and each does the part whose state it has.

use std::sync::Arc;
use std::time::Duration;

use kasen_sql::plan::Lookup;
use kasen_sql::run::{Answerer, State as Table};
use kasen_sql::{Reason, Result, Row, Value, refuse};
use kasen_streams::{Bookmark, Error, QueryError};
use kasen_wire::NodeId;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::peers::Request;
use crate::supervisor::State;
use crate::{Node, unavailable};

/// A turn ends when it has found this much, or taken this long.
const TURN_BYTES: usize = 256 << 10;
const TURN_TIME: Duration = Duration::from_millis(200);
/// For a task that is starting or moving. It is more than a lost node's session.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(50);

/// What is left to do.
#[derive(Clone, Serialize, Deserialize)]
pub enum Search {
    Keys(Vec<Value>),
    Scan(Bookmark),
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub rows: Vec<Row>,
    /// With the node to go on at, if that is known.
    pub rest: Option<(Search, Option<NodeId>)>,
    /// Whether any of the search was done.
    has_moved: bool,
}

impl Node {
    /// One turn. It may wait for the disk.
    pub fn search(&self, query: &str, answerer: &Answerer, mut search: Search) -> Result<Progress> {
        let instance = match self.instances.state(query) {
            Some(State::Running(instance)) => instance,
            Some(State::Failed(cause)) => {
                refuse!(Unavailable, "the query {query}, which has the rows, has stopped: {cause}")
            }
            _ => return Ok(Progress { rows: Vec::new(), rest: Some((search, None)), has_moved: false }),
        };
        let table = Table {
            application: &instance.application,
            table: instance.table.as_ref().ok_or_else(|| unavailable("it is no table"))?,
        };
        let (mut rows, mut bytes, mut has_moved, began) = (Vec::new(), 0, false, Instant::now());
        let mut elsewhere = Vec::new();
        let mut next = Some(self.host.node());
        while bytes < TURN_BYTES && began.elapsed() < TURN_TIME {
            let found = match &mut search {
                Search::Scan(bookmark) => answerer.page(table, bookmark),
                Search::Keys(keys) => keys.last().map(|key| answerer.key(table, key)).transpose(),
            };
            let key = if let Search::Keys(keys) = &mut search { keys.pop() } else { None };
            match found {
                Ok(Some(more)) => {
                    bytes += more.iter().flatten().map(|value| value.weight(TURN_BYTES)).sum::<usize>();
                    rows.extend(more);
                    has_moved = true;
                }
                Ok(None) if elsewhere.is_empty() => {
                    return Ok(Progress { rows, rest: None, has_moved: true });
                }
                Ok(None) => break,
                Err(QueryError::Failed(Error::Config(excess))) => refuse!(Limit, "{excess}"),
                Err(QueryError::Failed(error)) => return Err(unavailable(error)),
                Err(error) => {
                    next = if let QueryError::Elsewhere(owner) = error {
                        owner.address.parse().ok().map(NodeId)
                    } else {
                        None
                    };
                    let Some(key) = key else { break };
                    elsewhere.push(key);
                }
            }
        }
        if let Search::Keys(keys) = &mut search {
            keys.extend(elsewhere.into_iter().rev());
        }
        Ok(Progress { rows, rest: Some((search, next)), has_moved })
    }
}

/// A pull query under way.
pub struct Puller {
    node: Arc<Node>,
    query: String,
    lookup: Lookup,
    answerer: Arc<Answerer>,
    rest: Option<(Search, Option<NodeId>)>,
}

impl Puller {
    /// Does the first turn here, which for a key of this node's is all. It may wait for the disk.
    pub fn start(
        node: &Arc<Node>,
        query: String,
        lookup: Lookup,
        keys: Option<Vec<Value>>,
    ) -> Result<(Puller, Vec<Row>)> {
        let answerer = Arc::new(Answerer::new(&lookup)?);
        let search = keys.map_or_else(
            || Search::Scan(Bookmark::default()),
            |keys| Search::Keys(keys.into_iter().rev().collect()),
        );
        let Progress { rows, rest, .. } = node.search(&query, &answerer, search)?;
        Ok((Puller { node: node.clone(), query, lookup, answerer, rest }, rows))
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_none()
    }

    /// Some more rows, perhaps none. A turn that fails has given none, so it can be done again.
    pub async fn more(&mut self) -> Result<Vec<Row>> {
        let (deadline, mut hops) = (Instant::now() + PATIENCE, 0);
        while let Some((search, at)) = self.rest.clone() {
            let turn = match at.filter(|at| *at != self.node.host.node()) {
                Some(other) => {
                    self.node
                        .ask(
                            other,
                            &Request::Search {
                                query: self.query.clone(),
                                lookup: self.lookup.clone(),
                                search,
                            },
                        )
                        .await
                }
                None => {
                    let (query, answerer) = (self.query.clone(), self.answerer.clone());
                    Ok(self.node.blocking(move |node| node.search(&query, &answerer, search)).await?)
                }
            };
            let cause = match turn {
                Ok(Progress { rows, rest, has_moved: true }) => {
                    self.rest = rest;
                    return Ok(rows);
                }
                Ok(Progress { rest, .. }) => {
                    self.rest = rest;
                    format!("the query {} is starting, or its work is moving between nodes", self.query)
                }
                Err(error) if error.reason == Reason::Limit => return Err(error),
                Err(error) => {
                    self.rest.iter_mut().for_each(|(_, at)| *at = None);
                    error.to_string()
                }
            };
            hops += 1;
            if Instant::now() >= deadline {
                return Err(Reason::Unavailable.because(format_args!("{cause}; ask again")));
            } else if hops > 1 || self.rest.as_ref().is_some_and(|(_, at)| at.is_none()) {
                sleep(PAUSE).await;
            }
        }
        Ok(Vec::new())
    }
}
