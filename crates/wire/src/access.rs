//! The words that logins, permissions and quotas share. Enums are stored by position, so add at the end.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The only name that a cluster has as a resource.
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// Who is calling, as `TYPE:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Principal {
        Principal(format!("User:{name}").into())
    }

    pub fn anonymous() -> Principal {
        Principal::user("ANONYMOUS")
    }

    /// None without a type.
    pub fn parse(text: &str) -> Option<Principal> {
        text.contains(':').then(|| Principal(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Without the type.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(_, name)| name)
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! coded {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("Code ", $code, ".")] $variant,)*
        }

        impl $name {
            /// In the order of their codes.
            pub const ALL: &[$name] = &[$($name::$variant),*];

            /// The number in Kafka's messages.
            pub fn code(self) -> i8 {
                match self {
                    $($name::$variant => $code,)*
                }
            }

            /// None also for the codes that only filters use.
            pub fn from_code(code: i8) -> Option<$name> {
                $name::ALL.iter().copied().find(|known| known.code() == code)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    )*};
}

coded! {
    /// What an ACL allows or denies.
    Operation {
        All = 2,
        Read = 3,
        Write = 4,
        Create = 5,
        Delete = 6,
        Alter = 7,
        Describe = 8,
        ClusterAction = 9,
        DescribeConfigs = 10,
        AlterConfigs = 11,
        IdempotentWrite = 12,
        CreateTokens = 13,
        DescribeTokens = 14,
        TwoPhaseCommit = 15,
    }
    /// What an ACL guards.
    ResourceType {
        Topic = 2,
        Group = 3,
        Cluster = 4,
        TransactionalId = 5,
        DelegationToken = 6,
        User = 7,
    }
    /// How an ACL's name is compared with a resource's.
    PatternType {
        Literal = 3,
        Prefixed = 4,
    }
    /// Whether an ACL grants or forbids.
    Permission {
        Deny = 2,
        Allow = 3,
    }
    /// The hash behind a SCRAM password.
    ScramMechanism {
        Sha256 = 1,
        Sha512 = 2,
    }
}

/// In a filter, the code that matches every value.
pub const ANY: i8 = 1;
/// In a filter, the pattern type that finds every ACL which applies to a name.
pub const MATCH: i8 = 2;

impl ScramMechanism {
    /// As SASL spells it.
    pub fn name(self) -> &'static str {
        match self {
            ScramMechanism::Sha256 => "SCRAM-SHA-256",
            ScramMechanism::Sha512 => "SCRAM-SHA-512",
        }
    }

    /// The reverse of [`ScramMechanism::name`].
    pub fn from_name(name: &str) -> Option<ScramMechanism> {
        ScramMechanism::ALL.iter().copied().find(|known| known.name() == name)
    }
}

/// What a server keeps in place of a password (RFC 5802).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

/// The `ssl.*` and `sasl.*` settings that were given to one listener or client.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    /// An empty value is returned as it is, since for some keys it means "off".
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// None for an empty value too.
    pub fn filled(&self, key: &str) -> Option<&str> {
        self.get(key).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl From<BTreeMap<String, String>> for Properties {
    fn from(values: BTreeMap<String, String>) -> Properties {
        Properties(values)
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Properties {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Properties {
        Properties(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl fmt::Debug for Properties {
    /// Values are left out, as some are secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
