//! Where objects go.

use std::io::Write;
use std::sync::Arc;

use kasen_connect::plugin::{Confined, Error, Explain, Result, Setting, Settings};
use kasen_store::Store;

pub const SETTINGS: &[Setting] = &[
    Setting::text("s3.bucket.name", "A bucket of S3."),
    Setting::text("s3.region", "Its region."),
    Setting::text("store.url", "Its endpoint, for a server other than Amazon's."),
    Setting::text("aws.access.key.id", "Without it, the node's own identity is used."),
    Setting::secret("aws.secret.access.key", "The key's secret."),
    Setting::text(
        "ssl.ca.location",
        "A PEM file, within `connect.secret.roots`, of more authorities to trust.",
    ),
    Setting::text("storage.class", "It is the same for all stores.")
        .one_of(&["io.confluent.connect.s3.storage.S3Storage"]),
    Setting::text(
        "storage.url",
        "Or else any [store](stores.md), such as `gs://bucket/prefix`. A `file://` lies within `connect.file.roots`.",
    ),
    Setting::secret("storage.option.*", "That store's options."),
    Setting::refused("s3.part.size", "each object is written in one request"),
];

/// Confluent's settings, as the store's options.
const OPTIONS: [(&str, &str); 4] = [
    ("s3.region", "region"),
    ("store.url", "endpoint"),
    ("aws.access.key.id", "access_key_id"),
    ("aws.secret.access.key", "secret_access_key"),
];

pub enum Destination {
    /// With the setting that names it.
    Store(Arc<dyn Store>, &'static str),
    Folder(Confined),
}

impl Destination {
    pub fn new(settings: &Settings) -> Result<Destination> {
        let (url, key) = match (settings.optional("s3.bucket.name"), settings.optional("storage.url")) {
            (Some(bucket), None) => (format!("s3://{bucket}"), "s3.bucket.name"),
            (None, Some(url)) => (url.to_owned(), "storage.url"),
            _ => return Err(settings.fault("s3.bucket.name", "either it or storage.url is needed")),
        };
        let mut options = settings.under("storage.option.");
        for (name, value) in &mut options {
            let spelled = name.to_lowercase().replace(['.', '-'], "_");
            if spelled.ends_with("_file") || spelled.ends_with("_path") {
                *value = settings
                    .secret_file(&format!("storage.option.{name}"))?
                    .unwrap_or_default()
                    .display()
                    .to_string();
            }
        }
        options.extend(
            OPTIONS
                .iter()
                .filter_map(|(key, name)| Some(((*name).to_owned(), settings.optional(key)?.to_owned()))),
        );
        options.extend(
            settings
                .secret_file("ssl.ca.location")?
                .map(|it| ("ca_file".to_owned(), it.display().to_string())),
        );
        if settings.text("store.url").starts_with("http://") {
            options.insert("allow_http".to_owned(), "true".to_owned());
        }
        match reqwest::Url::parse(&url).ok().filter(|it| it.scheme() == "file").map(|it| it.to_file_path()) {
            Some(Ok(path)) if options.is_empty() => {
                settings.confine(&path.to_string_lossy()).map(Destination::Folder).of_setting(key)
            }
            Some(_) => Err(settings.fault(key, "a folder is file:///PATH, and has no options")),
            None if kasen_store::lends_identity(&options) => Err(settings.fault(
                key,
                "another endpoint needs a key of its own, since the node's identity is not shown to it",
            )),
            None => match kasen_store::open(&url, &options) {
                Ok(store) => Ok(Destination::Store(store, key)),
                Err(error) => {
                    Err(settings.fault(key, error.to_string().replace("remote.storage.", "storage.")))
                }
            },
        }
    }

    pub async fn check(&self) -> Result<()> {
        match self {
            Destination::Store(store, key) => store.folders("kasen-check").await.map(drop).of_setting(key),
            Destination::Folder(folder) => {
                folder.with(|root, path| root.open_dir(path)).map(drop).of_setting("storage.url")
            }
        }
    }

    /// Nobody sees a part of the object, and afterwards it is durable.
    pub async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let root = match self {
            Destination::Store(store, _) => return store.put(name, bytes.into()).await.map_err(Error::new),
            Destination::Folder(root) => root,
        };
        let (path, draft) = (root.join(name), format!(".{:016x}.draft", rand::random::<u64>()));
        let folder = path.parent().folder()?;
        let mut file = folder.create(&draft)?;
        let written = file
            .write_all(&bytes)
            .and_then(|()| file.sync_all())
            .and_then(|()| folder.rename(&draft, &folder, path.name()));
        written.inspect_err(|_| _ = folder.remove_file(&draft))?;
        // Each folder on the way may be new too.
        for above in
            std::iter::successors(Some(path.parent()), |it| Some(it.parent()).filter(|above| above != it))
        {
            above.folder()?.open(".")?.sync_all()?;
        }
        Ok(())
    }
}
