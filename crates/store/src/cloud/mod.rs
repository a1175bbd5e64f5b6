//! Amazon S3, Google Cloud Storage and Azure Blob Storage, through the `object_store` crate.

mod connect;
mod faults;

use std::ops::Range;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryFutureExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, PutOptions};

pub use self::connect::{AZURE_OPTIONS, GCS_OPTIONS, S3_OPTIONS, azure, gcs, s3};
use self::faults::{is_past_the_end, of_bucket, of_object};
use crate::{Fault, Listed, Store, StoreError, prefix_of};

pub struct Cloud {
    bucket: Box<dyn ObjectStore>,
    /// Empty, or with a last `/`.
    prefix: String,
}

impl Cloud {
    pub fn new(bucket: Box<dyn ObjectStore>, prefix: &str) -> Cloud {
        Cloud { bucket, prefix: prefix_of(prefix) }
    }

    fn path(&self, name: &str) -> Result<Path, StoreError> {
        let path = Path::parse(format!("{}{name}", self.prefix));
        path.map_err(|error| StoreError::new(Fault::Misconfigured, name, error))
    }

    fn listed(&self, object: &ObjectMeta) -> Listed {
        let name = object.location.as_ref().strip_prefix(&self.prefix).unwrap_or_default();
        Listed { name: name.to_owned(), size: object.size }
    }
}

impl Store for Cloud {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let outcome = self.bucket.put_opts(&self.path(name)?, bytes.into(), PutOptions::default()).await;
            outcome.map(drop).map_err(|error| of_bucket(name, &error))
        })
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        Box::pin(async move {
            let (path, options) = (self.path(name)?, GetOptions::new().with_range(range));
            match self.bucket.get_opts(&path, options).and_then(|found| found.bytes()).await {
                Err(error) if is_past_the_end(&error) => Ok(Bytes::new()),
                outcome => outcome.map_err(|error| of_object(name, &error)),
            }
        })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        let listing = async move {
            let objects = self.bucket.list(Some(&self.path(folder)?));
            Ok(objects
                .map(move |found| found.map(|it| self.listed(&it)).map_err(|it| of_bucket(folder, &it))))
        };
        listing.try_flatten_stream().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        Box::pin(async move {
            let listing = self.bucket.list_with_delimiter(Some(&self.path(folder)?)).await;
            let folders = listing.map_err(|error| of_bucket(folder, &error))?.common_prefixes;
            Ok(folders.iter().filter_map(Path::filename).map(str::to_owned).collect())
        })
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let paths: Vec<Path> = names.iter().map(|name| self.path(name)).collect::<Result<_, _>>()?;
            let mut outcomes = self.bucket.delete_stream(stream::iter(paths).map(Ok).boxed());
            // Outcomes come in order, and a request that fails stands for all the names in it.
            let mut names = names.iter();
            while let Some(outcome) = outcomes.next().await {
                let name = names.next().map_or("", String::as_str);
                match outcome.map_err(|error| of_object(name, &error)) {
                    Err(error) if error.kind != Fault::Missing => return Err(error),
                    _ => {}
                }
            }
            match names.next() {
                Some(name) => {
                    Err(StoreError::new(Fault::Unavailable, name, "its deletion was not confirmed"))
                }
                None => Ok(()),
            }
        })
    }
}
