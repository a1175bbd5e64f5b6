//! The only folders that connectors may touch.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::{Error, Explain, Result};
use crate::fail;

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Roots {
    /// The node's setting that lists them.
    key: &'static str,
    folders: Vec<PathBuf>,
}

/// A path below a root. Opening it follows no link out of that root, even one that is made meanwhile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confined {
    key: &'static str,
    root: PathBuf,
    below: PathBuf,
}

impl Roots {
    pub(crate) fn new(key: &'static str, folders: &[PathBuf]) -> Roots {
        let absolute = |it: &PathBuf| std::path::absolute(it).unwrap_or_else(|_| it.clone());
        Roots { key, folders: folders.iter().map(absolute).collect() }
    }

    /// A relative path starts from the first root.
    pub(crate) fn confine(&self, path: &str) -> Result<Confined> {
        let (key, path) = (self.key, Path::new(path));
        let within = |root: &PathBuf| {
            let below = if path.is_relative() { path } else { path.strip_prefix(root).ok()? };
            let climbs = below.components().any(|part| part == Component::ParentDir);
            (!climbs).then(|| Confined { key, root: root.clone(), below: Path::new(".").join(below) })
        };
        let outside = || Error::new(format_args!("{} lies outside the node's {key}", path.display()));
        self.folders.iter().find_map(within).ok_or_else(outside)
    }
}

impl Confined {
    /// For messages.
    pub fn shown(&self) -> String {
        PathBuf::from_iter(self.root.join(&self.below).components()).display().to_string()
    }

    /// Its last part.
    pub fn name(&self) -> &std::ffi::OsStr {
        self.below.file_name().unwrap_or_default()
    }

    /// What lies in this folder.
    pub fn join(&self, name: impl AsRef<Path>) -> Confined {
        Confined { below: self.below.join(name), ..self.clone() }
    }

    /// The folder that it lies in.
    pub fn parent(&self) -> Confined {
        let below = self.below.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        Confined { below: below.to_owned(), ..self.clone() }
    }

    /// Runs an operation of the root's on this path. It is `None` if nothing is there.
    pub fn with<T>(&self, operation: impl FnOnce(&Dir, &Path) -> io::Result<T>) -> Result<Option<T>> {
        let root = Dir::open_ambient_dir(&self.root, ambient_authority());
        match root.and_then(|root| operation(&root, &self.below)) {
            Ok(done) => Ok(Some(done)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none() =>
            {
                fail!("{} leads through a link that is absolute or leaves {}", self.shown(), self.key)
            }
            Err(error) => Err(error).within(self.shown()),
        }
    }

    /// Opens it as a folder, which is made if it is missing.
    pub fn folder(&self) -> Result<Dir> {
        std::fs::create_dir_all(&self.root).within(self.root.display())?;
        let opened = self.with(|root, path| root.create_dir_all(path).and_then(|()| root.open_dir(path)))?;
        opened.ok_or_else(|| Error::new(format_args!("{} cannot be made", self.shown())))
    }

    /// Opens a plain file. A pipe or a device is refused.
    pub fn open(&self, options: &mut OpenOptions) -> Result<Option<std::fs::File>> {
        // Opening a pipe would wait for its other end.
        options.custom_flags(OFlags::NONBLOCK.bits() as i32);
        let file = self.with(|root, path| root.open_with(path, options))?.map(File::into_std);
        if file.as_ref().is_some_and(|it| !it.metadata().is_ok_and(|it| it.is_file())) {
            fail!("{} is no plain file", self.shown());
        }
        Ok(file)
    }

    pub(crate) fn read_small(&self) -> Result<Vec<u8>> {
        let Some(file) = self.open(OpenOptions::new().read(true))? else {
            fail!("there is no file {}", self.shown())
        };
        let mut bytes = Vec::new();
        if file.take(MAX_SMALL_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_SMALL_FILE_BYTES {
            fail!("{} is larger than 1 MiB", self.shown());
        }
        Ok(bytes)
    }

    /// For libraries that open a file themselves.
    pub(crate) fn checked_path(&self) -> Result<PathBuf> {
        self.read_small().map(|_| self.root.join(&self.below))
    }
}
