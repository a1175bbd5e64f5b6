//! The `Krb5LoginModule` line, and the service name that goes with it.

use std::env;
use std::ffi::CString;
use std::path::Path;

use kasen_wire::access::Properties;

use crate::SetupError;
use crate::jaas::Jaas;

pub const SERVICE_NAME: &str = "sasl.kerberos.service.name";
const REALMS_FILE: &str = "java.security.krb5.conf";

/// From `storeKey` on, they only steer Java's own handling of keys and prompts.
const OPTIONS: &[&str] = &[
    "principal",
    "useKeyTab",
    "keyTab",
    "useTicketCache",
    "ticketCache",
    "serviceName",
    "storeKey",
    "doNotPrompt",
    "renewTGT",
    "refreshKrb5Config",
    "isInitiator",
    "client",
    "debug",
];

#[derive(Clone)]
pub struct Keytab {
    pub principal: String,
    /// As the library names it.
    pub file: CString,
}

#[derive(Clone)]
pub struct TicketCache {
    /// The cache's own without one.
    pub principal: Option<String>,
    /// The user's usual cache without one.
    pub name: Option<CString>,
}

pub struct KerberosSettings {
    pub service: Option<String>,
    pub keytab: Option<Keytab>,
    pub cache: Option<TicketCache>,
}

impl KerberosSettings {
    /// Without a line, it is what `kinit` left.
    pub fn read(values: &Properties, jaas: Option<&Jaas>) -> Result<KerberosSettings, SetupError> {
        check_realms_file(values)?;
        let service = values.filled(SERVICE_NAME);
        let Some(jaas) = jaas else {
            let cache = Some(TicketCache { principal: None, name: None });
            return Ok(KerberosSettings { service: service.map(str::to_owned), keytab: None, cache });
        };
        jaas.allow_only(OPTIONS)?;
        let service = match (service, jaas.get("serviceName")) {
            (Some(set), Some(in_line)) if set != in_line => {
                let problem =
                    format!("it is {set:?}, but the JAAS line's serviceName is {in_line:?}; remove one");
                return Err(SetupError::new(SERVICE_NAME, problem));
            }
            (set, in_line) => set.or(in_line).map(str::to_owned),
        };
        let (keytab, cache) = (keytab(jaas)?, ticket_cache(jaas)?);
        if keytab.is_none() && cache.is_none() {
            return Err(
                jaas.error("Kasen asks for no Kerberos password; add useKeyTab=true or useTicketCache=true")
            );
        }
        Ok(KerberosSettings { service, keytab, cache })
    }
}

/// Only the environment can tell the library which file to read, and that belongs to the whole process.
fn check_realms_file(values: &Properties) -> Result<(), SetupError> {
    let in_effect = env::var_os("KRB5_CONFIG").unwrap_or_else(|| "/etc/krb5.conf".into());
    match values.filled(REALMS_FILE) {
        Some(wanted) if env::split_paths(&in_effect).all(|file| file != Path::new(wanted)) => {
            let problem = format!(
                "Kerberos reads {in_effect:?}; set the environment variable KRB5_CONFIG to {wanted:?}"
            );
            Err(SetupError::new(REALMS_FILE, problem))
        }
        _ => Ok(()),
    }
}

fn keytab(jaas: &Jaas) -> Result<Option<Keytab>, SetupError> {
    if !is_on(jaas, "useKeyTab", "keyTab")? {
        return Ok(None);
    }
    let needed = |option| {
        let value = jaas.get(option).filter(|value| !value.is_empty());
        value.ok_or_else(|| jaas.error(format!("useKeyTab=true needs the option {option}; add it")))
    };
    let (principal, path) = (needed("principal")?.to_owned(), needed("keyTab")?);
    let path = ["FILE:", "file:", "WRFILE:"].iter().find_map(|kind| path.strip_prefix(kind)).unwrap_or(path);
    Ok(Some(Keytab { principal, file: c_text(jaas, "keyTab", &format!("FILE:{path}"))? }))
}

fn ticket_cache(jaas: &Jaas) -> Result<Option<TicketCache>, SetupError> {
    if !is_on(jaas, "useTicketCache", "ticketCache")? {
        return Ok(None);
    }
    let name = jaas.get("ticketCache").map(|name| c_text(jaas, "ticketCache", name)).transpose()?;
    Ok(Some(TicketCache { principal: jaas.get("principal").map(str::to_owned), name }))
}

/// A file that is named while its switch is off would go unread, so that is refused.
fn is_on(jaas: &Jaas, switch: &str, file: &str) -> Result<bool, SetupError> {
    match jaas.get(switch).map(str::to_ascii_lowercase).as_deref() {
        Some("true") => Ok(true),
        Some("false") => Ok(false),
        None if jaas.get(file).is_some() => {
            Err(jaas.error(format!("{file} is read only with {switch}=true; add that")))
        }
        None => Ok(false),
        Some(_) => Err(jaas.error(format!("{switch} must be true or false"))),
    }
}

fn c_text(jaas: &Jaas, option: &str, text: &str) -> Result<CString, SetupError> {
    CString::new(text).map_err(|_| jaas.error(format!("{option} holds a NUL character; remove it")))
}
