use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;

/// What disks and sockets did, in order. The default one records nothing.
#[derive(Clone, Default)]
pub struct Trace {
    lines: Option<Arc<Mutex<Vec<String>>>>,
    prefix: Arc<str>,
}

impl Trace {
    pub fn recording() -> Trace {
        Trace { lines: Some(Arc::default()), prefix: Arc::default() }
    }

    pub(super) fn named(&self, name: &str) -> Trace {
        Trace { lines: self.lines.clone(), prefix: format!("{name}: ").into() }
    }

    pub fn record(&self, event: fmt::Arguments<'_>) {
        if let Some(lines) = &self.lines {
            lines.lock().push(format!("{}{event}", self.prefix));
        }
    }

    pub fn lines(&self) -> Vec<String> {
        self.lines.as_ref().map(|lines| lines.lock().clone()).unwrap_or_default()
    }
}

/// Shows bytes as their length and hash.
pub struct Digest<'a>(pub &'a [u8]);

impl fmt::Display for Digest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut hasher = DefaultHasher::new();
        hasher.write(self.0);
        write!(f, "{} bytes #{:016x}", self.0.len(), hasher.finish())
    }
}
