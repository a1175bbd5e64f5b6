//! Reading a running application's state.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Application;
use super::assignor::TaskId;
use super::session::Shared;
use crate::data::KeyGroup;
use crate::dsl::{Home, without_times};
use crate::engine::Committed;
use crate::error::Fault;
use crate::state::Key;
use crate::{Data, Error, View, Windowed};

type Result<T> = std::result::Result<T, QueryError>;

/// The instance that has a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Its [`Config::address`](crate::Config::address).
    pub address: String,
    /// Whether it is the instance that was asked.
    pub is_local: bool,
}

/// How far a walk through all of a view's rows has come. It starts as its default, and means the same to every
/// instance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    partition: i32,
    cursor: Vec<u8>,
}

/// Why a query has no answer.
#[derive(Clone, Debug, thiserror::Error)]
pub enum QueryError {
    /// Ask that instance.
    #[error("the key is with the instance at {:?}", .0.address)]
    Elsewhere(Owner),
    /// The key's task is changing hands, or being restored. Ask again.
    #[error("the key's task is not running yet")]
    NotReady,
    /// The state cannot be read, or the key cannot be encoded.
    #[error(transparent)]
    Failed(Error),
}

impl From<Fault> for QueryError {
    fn from(fault: Fault) -> QueryError {
        QueryError::Failed(fault.into_error())
    }
}

/// Queries see committed state only. They may wait for a batch of records, or for the disk.
impl Application {
    /// A key's value.
    pub fn get<K: Data, V>(&self, view: &View<K, V>, key: &K) -> Result<Option<V>> {
        Ok(view.rows.get(&mut self.reader(view, key)?, key)?.map(|(value, _)| value))
    }

    /// A key's open and retained windows, in order of time.
    pub fn windows<K: Data, V>(&self, view: &View<Windowed<K>, V>, key: &K) -> Result<Vec<(Windowed<K>, V)>> {
        let key = Windowed::anywhere(key);
        Ok(view.windows(&mut self.reader(view, &key)?, &key)?)
    }

    /// The rows of the tasks that are this instance's, in no order. Ask all [`owners`](Self::owners) for the rest.
    ///
    /// They are read a page at a time, while processing goes on.
    pub fn scan<'a, K: Data, V>(&'a self, view: &'a View<K, V>) -> Result<Scan<'a, K, V>> {
        let tasks = match &view.home {
            Home::Everywhere(_) => vec![TaskId { stage: 0, partition: 0 }],
            Home::Tasks(..) => self
                .placed(view)?
                .into_iter()
                .filter(|(_, owner)| owner.is_local)
                .map(|(task, _)| task)
                .collect(),
        };
        Ok(Scan { shared: &self.shared, view, tasks, cursor: Key::default(), page: Vec::new().into_iter() })
    }

    /// Some more of a view's rows, perhaps none; or `None` at the end. After [`QueryError::Elsewhere`], hand the
    /// bookmark to that instance. A row that is there all the while is seen once, even if its task moves.
    pub fn page<K: Data, V>(
        &self,
        view: &View<K, V>,
        bookmark: &mut Bookmark,
    ) -> Result<Option<Vec<(K, V)>>> {
        let (stage, partitions) = match view.home {
            Home::Everywhere(_) => (0, 1),
            Home::Tasks(source, _) => {
                (self.shared.graph.stage_of_source(source), self.shared.partitions(source)?)
            }
        };
        if bookmark.partition >= partitions {
            return Ok(None);
        }
        let task = TaskId { stage, partition: bookmark.partition };
        let mut cursor = Key::new(&bookmark.cursor);
        let page =
            view.rows.page(&mut self.shared.reader(&view.home, task, KeyGroup::default())?, &mut cursor)?;
        *bookmark = match page {
            Some(_) => Bookmark { partition: task.partition, cursor: cursor.to_vec() },
            None => Bookmark { partition: task.partition + 1, cursor: Vec::new() },
        };
        Ok(Some(without_times(page.unwrap_or_default())))
    }

    /// The instance that has a key, as of the last rebalance.
    pub fn owner<K: Data, V>(&self, view: &View<K, V>, key: &K) -> Result<Owner> {
        match self.locate(view, key)? {
            Some((task, _)) => self.shared.owner(task),
            None => Ok(Owner { address: self.shared.config.address.clone(), is_local: true }),
        }
    }

    /// The instances that together have all of a view's rows.
    pub fn owners<K: Data, V>(&self, view: &View<K, V>) -> Result<Vec<Owner>> {
        let mut owners = match &view.home {
            Home::Everywhere(_) => {
                vec![Owner { address: self.shared.config.address.clone(), is_local: true }]
            }
            Home::Tasks(..) => self.placed(view)?.into_iter().map(|(_, owner)| owner).collect(),
        };
        owners.sort_by(|a, b| (&a.address, a.is_local).cmp(&(&b.address, b.is_local)));
        owners.dedup();
        Ok(owners)
    }

    fn placed<K, V>(&self, view: &View<K, V>) -> Result<Vec<(TaskId, Owner)>> {
        let Home::Tasks(source, _) = view.home else { return Ok(Vec::new()) };
        let stage = self.shared.graph.stage_of_source(source);
        let tasks = (0..self.shared.partitions(source)?).map(|partition| TaskId { stage, partition });
        tasks.map(|task| Ok((task, self.shared.owner(task)?))).collect()
    }

    /// `None` for a global table.
    fn locate<K: Data, V>(&self, view: &View<K, V>, key: &K) -> Result<Option<(TaskId, KeyGroup)>> {
        let Home::Tasks(source, scheme) = &view.home else { return Ok(None) };
        let (partition, group) = scheme.locate(key, self.shared.partitions(*source)?)?;
        Ok(Some((TaskId { stage: self.shared.graph.stage_of_source(*source), partition }, group)))
    }

    fn reader<K: Data, V>(&self, view: &View<K, V>, key: &K) -> Result<Committed> {
        let (task, group) =
            self.locate(view, key)?.unwrap_or((TaskId { stage: 0, partition: 0 }, KeyGroup::default()));
        self.shared.reader(&view.home, task, group)
    }
}

impl Shared {
    fn partitions(&self, source: usize) -> Result<i32> {
        Ok(self.directory.read().deployment.as_ref().ok_or(QueryError::NotReady)?.job.inputs[source]
            .partitions)
    }

    fn owner(&self, task: TaskId) -> Result<Owner> {
        let (address, is_local) =
            self.directory.read().owners.get(&task).ok_or(QueryError::NotReady)?.clone();
        Ok(Owner { address, is_local })
    }

    /// `task` means nothing to a global table.
    fn reader<K>(&self, home: &Home<K>, task: TaskId, group: KeyGroup) -> Result<Committed> {
        if let Home::Everywhere(index) = home {
            let deployment = self.directory.read().deployment.clone();
            return deployment
                .and_then(|deployment| Committed::of_global(&deployment.job, *index))
                .ok_or(QueryError::NotReady);
        }
        let owner = self.owner(task)?;
        if !owner.is_local {
            return Err(QueryError::Elsewhere(owner));
        }
        let state = self
            .directory
            .read()
            .tasks
            .get(&task)
            .and_then(|status| Some(status.lock().running.as_ref()?.0.clone()));
        Ok(Committed::new(&self.graph, state.ok_or(QueryError::NotReady)?, group))
    }
}

/// The rows of a [scan](Application::scan). It ends with an error if a task moves away meanwhile.
pub struct Scan<'a, K, V> {
    shared: &'a Shared,
    view: &'a View<K, V>,
    /// The last is being read.
    tasks: Vec<TaskId>,
    cursor: Key,
    page: std::vec::IntoIter<(K, V)>,
}

impl<K, V> Scan<'_, K, V> {
    fn turn_page(&mut self, task: TaskId) -> Result<()> {
        let mut reader = self.shared.reader(&self.view.home, task, KeyGroup::default())?;
        match self.view.rows.page(&mut reader, &mut self.cursor)? {
            Some(page) => self.page = without_times(page).into_iter(),
            None => (_, self.cursor) = (self.tasks.pop(), Key::default()),
        }
        Ok(())
    }
}

impl<K, V> Iterator for Scan<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.page.len() == 0 {
            if let Err(error) = self.turn_page(*self.tasks.last()?) {
                self.tasks.clear();
                return Some(Err(error));
            }
        }
        self.page.next().map(Ok)
    }
}

impl<K, V> fmt::Debug for Scan<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}
