//! A topic's partitions, kept so that changing a few costs little however many there are.

use std::iter::FlatMap;
use std::ops::Index;
use std::slice;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Partition;

const CHUNK: usize = 256;

type Chunk = Arc<[Arc<Partition>]>;
type Iter<'a> = FlatMap<slice::Iter<'a, Chunk>, &'a [Arc<Partition>], fn(&Chunk) -> &[Arc<Partition>]>;

/// A list in chunks, of which all but the last are full. A clone shares them, and a change copies only its
/// own. Unlike with `imbl::Vector`, two versions can be compared without visiting what they share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Arc<Partition>>", into = "Vec<Arc<Partition>>")]
pub struct Partitions(Vec<Chunk>);

impl Partitions {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * CHUNK + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&Arc<Partition>> {
        self.0.get(index / CHUNK)?.get(index % CHUNK)
    }

    pub fn iter(&self) -> Iter<'_> {
        self.0.iter().flat_map(|chunk| chunk)
    }

    /// The indexes at which the two differ, including those that only one has.
    pub fn differences<'a>(&'a self, other: &'a Partitions) -> impl Iterator<Item = usize> {
        let is_shared =
            |chunk: usize| self.0.get(chunk).zip(other.0.get(chunk)).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
        let end = self.len().max(other.len());
        (0..end.div_ceil(CHUNK))
            .filter(move |&chunk| !is_shared(chunk))
            .flat_map(move |chunk| chunk * CHUNK..end.min((chunk + 1) * CHUNK))
            .filter(|&index| self.get(index) != other.get(index))
    }

    pub(crate) fn set(&mut self, index: usize, partition: Arc<Partition>) {
        Arc::make_mut(&mut self.0[index / CHUNK])[index % CHUNK] = partition;
    }

    pub(crate) fn append(&mut self, added: &[Arc<Partition>]) {
        let tail = [&self.0.pop().unwrap_or_default(), added].concat();
        self.0.extend(tail.chunks(CHUNK).map(Chunk::from));
    }
}

impl From<Vec<Arc<Partition>>> for Partitions {
    fn from(all: Vec<Arc<Partition>>) -> Partitions {
        Partitions(all.chunks(CHUNK).map(Chunk::from).collect())
    }
}

impl From<Partitions> for Vec<Arc<Partition>> {
    fn from(partitions: Partitions) -> Vec<Arc<Partition>> {
        partitions.0.concat()
    }
}

impl Index<usize> for Partitions {
    type Output = Arc<Partition>;

    fn index(&self, index: usize) -> &Arc<Partition> {
        &self.0[index / CHUNK][index % CHUNK]
    }
}

impl<'a> IntoIterator for &'a Partitions {
    type Item = &'a Arc<Partition>;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use kasen_wire::NodeId;

    use super::*;

    #[test]
    fn it_behaves_as_a_list_across_the_edges_of_chunks() {
        let partition = |number: usize| Arc::new(Partition::new(vec![NodeId(number as i32)], Vec::new()));
        let (mut partitions, mut list) = (Partitions::default(), Vec::new());
        for count in [1, CHUNK - 1, 1, 3 * CHUNK, 7] {
            let (earlier, start) = (partitions.clone(), list.len());
            list.extend((start..start + count).map(partition));
            partitions.append(&list[start..]);
            assert!(partitions.differences(&earlier).eq(start..list.len()));
            assert!(earlier.differences(&partitions).eq(start..list.len()));

            let earlier = partitions.clone();
            list[start] = partition(9999);
            partitions.set(start, list[start].clone());
            assert!(partitions.differences(&earlier).eq([start]));
            assert_eq!((partitions.len(), partitions.get(list.len())), (list.len(), None));
            assert!(partitions.iter().eq(&list));
            assert_eq!(postcard::to_stdvec(&partitions), postcard::to_stdvec(&list));
        }
    }
}
