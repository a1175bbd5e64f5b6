//! Replacing certificates while connections are being made. Open connections keep the old ones.

use std::sync::Arc;

use arc_swap::ArcSwap;
use kasen_env::Env;
use kasen_wire::access::Properties;
use rustls::pki_types::UnixTime;
use rustls::sign::CertifiedKey;

use crate::names::{Hosts, parse, spell};
use crate::options::{WallClock, choice};
use crate::trust::{check_dates, refusal};
use crate::{Sources, TlsError, stores};

/// What one end of a connection makes of its settings.
pub(crate) trait End: Sized {
    fn build(sources: &Sources, own: Option<Arc<CertifiedKey>>, clock: WallClock) -> Result<Self, TlsError>;

    fn check_successor(&self, _successor: &Self) -> Result<(), TlsError> {
        Ok(())
    }
}

pub(crate) struct Renewable<T> {
    env: Env,
    current: ArcSwap<Loaded<T>>,
}

pub(crate) struct Loaded<T> {
    pub(crate) end: T,
    sources: Sources,
    own: Option<Arc<CertifiedKey>>,
}

/// Settings and certificates that have passed every check, and are not in use yet.
#[must_use]
pub struct Renewal<'a>(Box<dyn FnOnce() + 'a>);

impl Renewal<'_> {
    pub fn apply(self) {
        (self.0)();
    }
}

impl<T: End> Renewable<T> {
    pub(crate) fn new(properties: &Properties, env: &Env) -> Result<Self, TlsError> {
        let loaded = load(Sources::read(properties, env)?, env)?;
        // As in Kafka this does not stop a start, so that a renewed file can still be picked up.
        if let Err(error) = loaded.check_dates(WallClock(env.clock.clone()).now()) {
            tracing::warn!("{error}");
        }
        Ok(Renewable { env: env.clone(), current: ArcSwap::from_pointee(loaded) })
    }

    pub(crate) fn current(&self) -> Arc<Loaded<T>> {
        self.current.load_full()
    }

    pub(crate) fn reload(&self, properties: &Properties) -> Result<bool, TlsError> {
        Ok(self.prepare(&Sources::read(properties, &self.env)?)?.map(Renewal::apply).is_some())
    }

    pub(crate) fn prepare(&self, sources: &Sources) -> Result<Option<Renewal<'_>>, TlsError> {
        let old = self.current();
        if old.sources == *sources {
            return Ok(None);
        }
        let new = load(sources.clone(), &self.env)?;
        if let (Some(before), Some(after)) = (&old.own, &new.own)
            && before.cert != after.cert
        {
            new.check_dates(WallClock(self.env.clock.clone()).now())?;
            check_names_are_kept(before, after, &sources.properties)?;
        }
        old.end.check_successor(&new.end)?;
        Ok(Some(Renewal(Box::new(|| self.current.store(Arc::new(new))))))
    }
}

fn load<T: End>(sources: Sources, env: &Env) -> Result<Loaded<T>, TlsError> {
    allowed_changes(&sources.properties)?;
    let own = stores::own_certificate(&sources)?;
    Ok(Loaded { end: T::build(&sources, own.clone(), WallClock(env.clock.clone()))?, sources, own })
}

impl<T> Loaded<T> {
    fn check_dates(&self, now: UnixTime) -> Result<(), TlsError> {
        let Some(own) = &self.own else { return Ok(()) };
        let certificate = parse(&own.cert[0])?;
        check_dates(&certificate, now).map_err(|fault| refusal(&certificate, &fault))
    }
}

/// Of the subject, and of the hosts.
fn allowed_changes(properties: &Properties) -> Result<(bool, bool), TlsError> {
    let allows = |key| choice(properties, key, &[("false", false), ("true", true)]);
    Ok((allows("ssl.allow.dn.changes")?, allows("ssl.allow.san.changes")?))
}

/// Another subject is another user to the other nodes, and a lost host locks clients out.
fn check_names_are_kept(
    old: &CertifiedKey,
    new: &CertifiedKey,
    properties: &Properties,
) -> Result<(), TlsError> {
    let (old, new) = (parse(&old.cert[0])?, parse(&new.cert[0])?);
    let (subject_may_change, hosts_may_change) = allowed_changes(properties)?;
    let (subject, kept) = (spell(old.subject()), Hosts::of(&new).list());
    let lost = Vec::from_iter(Hosts::of(&old).list().into_iter().filter(|host| !kept.contains(host)));
    let (change, key) = if !subject_may_change && spell(new.subject()) != subject {
        (format!("has another subject than {subject:?}, which is in use"), "ssl.allow.dn.changes")
    } else if !hosts_may_change && !lost.is_empty() {
        (format!("lacks {lost:?}, which the one in use has"), "ssl.allow.san.changes")
    } else {
        return Ok(());
    };
    Err(refusal(
        &new,
        &format!("{change}; restart to use it, or start with {key}=true to allow such changes"),
    ))
}
