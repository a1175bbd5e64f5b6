//! MIT's KDC, on loopback and in a folder of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::host::Host;
use crate::interop::expect::{PATIENCE, eventually, now_ms};
use crate::process::{Process, Run};
use crate::workspace;

pub const REALM: &str = "KASEN.TEST";

/// How long a ticket is still taken after its end. The usual five minutes are too long to wait out.
pub const CLOCK_SKEW: Duration = Duration::from_secs(20);

const SHORT_LIFE: Duration = Duration::from_secs(10);

pub struct Kdc {
    _process: Process,
    host: Host,
    realm: Realm,
}

struct Realm(TempDir);

impl Kdc {
    /// Each principal gets a random key, in [its keytab](Kdc::keytab). Its tickets last for the given time.
    pub fn start(principals: &[(&str, Duration)]) -> Result<Self> {
        let (host, realm) = (Host::on_loopback()?, Realm(workspace::scratch()?));
        let (address, folder) = (host.clients, realm.0.path().display());
        let lines = [
            "[libdefaults]",
            &format!("default_realm = {REALM}"),
            &format!("clockskew = {}", CLOCK_SKEW.as_secs()),
            "dns_lookup_kdc = false\ndns_lookup_realm = false\ndns_canonicalize_hostname = false\nrdns = false",
            // TCP finds out at once that nobody listens.
            "udp_preference_limit = 1",
            &format!(
                "[realms]\n{REALM} = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}"
            ),
            &format!("database_name = {folder}/database\nkey_stash_file = {folder}/stash\n}}"),
            "[logging]\nkdc = STDERR\n",
        ];
        fs::write(realm.config(), lines.join("\n"))?;
        // The KDC overlooks a ticket's end, so that it is the broker that must refuse an expired one.
        fs::write(realm.0.path().join("kdc.conf"), "[libdefaults]\nclockskew = 86400\n")?;
        realm.command("/usr/sbin/kdb5_util").args(["create", "-s", "-P", "master-secret"]).run(PATIENCE)?;
        let add = |&(name, life): &(&str, Duration)| {
            let (keytab, seconds) = (realm.keytab(name), life.as_secs());
            format!(
                "addprinc -randkey -maxlife {seconds}sec {name}\nktadd -k \"{}\" {name}\n",
                keytab.display()
            )
        };
        let script: String = principals.iter().map(add).collect();
        realm.command("/usr/sbin/kadmin.local").run_with_input(script.as_bytes(), PATIENCE)?;

        let mut process = Process::spawn(realm.command("/usr/sbin/krb5kdc").arg("-n"), b"")?;
        eventually(|| process.ensure_running().and_then(|()| realm.kinit(principals[0].0, "probe", &[])))?;
        Ok(Self { _process: process, host, realm })
    }

    pub fn address(&self) -> SocketAddr {
        self.host.clients
    }

    /// Gives the principal a new key, which joins the old ones in its keytab.
    pub fn add_key(&self, principal: &str) -> Result<()> {
        let mut kadmin = self.realm.command("/usr/sbin/kadmin.local");
        kadmin.args(["ktadd", "-k"]).arg(self.keytab(principal)).arg(principal).run(PATIENCE).map(drop)
    }

    /// The realm's `krb5.conf`.
    pub fn config(&self) -> PathBuf {
        self.realm.config()
    }

    /// What keeps a program that uses MIT's library away from the machine's own Kerberos files.
    pub fn environment(&self) -> [(&'static str, PathBuf); 3] {
        self.realm.environment()
    }

    pub fn keytab(&self, principal: &str) -> PathBuf {
        self.realm.keytab(principal)
    }

    /// A ticket cache as `kinit` leaves it.
    pub fn tickets(&self, principal: &str) -> Result<PathBuf> {
        self.realm.kinit(principal, &principal.replace('/', "_"), &[])
    }

    /// A cache whose tickets, one of them for `service`, are refused from the returned time on. Clients drop a
    /// ticket that they know to be over, so the cache's own note of the end is put off by a day.
    pub fn expiring_tickets(&self, principal: &str, service: &str) -> Result<(PathBuf, i64)> {
        let end = || anyhow::Ok(u32::try_from(now_ms()? / 1000)? + SHORT_LIFE.as_secs() as u32);
        let earliest = end()?;
        let cache =
            self.realm.kinit(principal, "expiring", &["-l", &format!("{}s", SHORT_LIFE.as_secs())])?;
        let latest = end()?;
        self.realm.command("kvno").arg("-c").arg(&cache).arg(service).run(PATIENCE)?;
        put_off(&cache, |time| (earliest - 1..=latest).contains(&time))?;
        Ok((cache, (i64::from(latest) + CLOCK_SKEW.as_secs() as i64 + 2) * 1000))
    }
}

fn put_off(cache: &Path, is_end: impl Fn(u32) -> bool) -> Result<()> {
    let mut bytes = fs::read(cache)?;
    // A ticket's entry has the times of its login, its start and its end in a row.
    let time = |bytes: &[u8], at: usize| u32::from_be_bytes(std::array::from_fn(|index| bytes[at + index]));
    let is_recent = |time: u32| (0..=SHORT_LIFE.as_secs() as u32).any(|life| is_end(time.wrapping_add(life)));
    let is_entry = |&at: &usize| is_end(time(&bytes, at)) && is_recent(time(&bytes, at - 8));
    let ends: Vec<_> = (8..bytes.len() - 4).filter(is_entry).collect();
    ensure!(ends.len() == 2, "found the ends of {} tickets in the cache, not of two", ends.len());
    for at in ends {
        let later = time(&bytes, at) + 24 * 60 * 60;
        bytes[at..at + 4].copy_from_slice(&later.to_be_bytes());
    }
    Ok(fs::write(cache, bytes)?)
}

impl Realm {
    fn config(&self) -> PathBuf {
        self.0.path().join("krb5.conf")
    }

    fn keytab(&self, principal: &str) -> PathBuf {
        self.0.path().join(format!("{}.keytab", principal.replace('/', "_")))
    }

    fn environment(&self) -> [(&'static str, PathBuf); 3] {
        let folder = self.0.path();
        [
            ("KRB5_CONFIG", self.config()),
            ("KRB5RCACHEDIR", folder.to_owned()),
            ("KRB5CCNAME", folder.join("absent")),
        ]
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment()).env("KRB5_KDC_PROFILE", self.0.path().join("kdc.conf"));
        command
    }

    fn kinit(&self, principal: &str, name: &str, options: &[&str]) -> Result<PathBuf> {
        let cache = self.0.path().join(format!("{name}.tickets"));
        let mut kinit = self.command("kinit");
        kinit.args(options).arg("-c").arg(&cache).arg("-kt").arg(self.keytab(principal)).arg(principal);
        kinit.run(PATIENCE).map(|_| cache)
    }
}
