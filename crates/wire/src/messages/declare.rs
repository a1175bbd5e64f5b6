//! The macros that turn declarations into types and their codecs.

/// The names that declarations and their expansions use.
pub(super) mod scope {
    pub(crate) use bytes::Bytes;

    pub(crate) use crate::codec::*;
    #[cfg(test)]
    pub(crate) use crate::messages::round_trip::{Dice, Sample};
    pub(crate) use crate::{ErrorCode, Uuid};
}

/// Declares a message and the structs inside it. A field reads
/// `name: Type [VERSIONS, null VERSIONS, default VALUE]`, of which the last two parts are optional.
macro_rules! message {
    (
        $module:ident::$message:ident [$versions:expr $(, flexible $flexible:pat)?]
        $($name:ident $fields:tt $(+ tagged $tagged:tt)?)*
    ) => {
        pub use $module::$message;

        pub mod $module {
            use $crate::messages::declare::scope::*;

            impl $crate::Message for $message {
                const VERSIONS: std::ops::RangeInclusive<i16> = $versions;

                fn is_flexible(_version: i16) -> bool {
                    within!(_version $(, $flexible)?)
                }

                fn encode(&self, out: &mut Encoder, version: i16) {
                    self.write(out, Format::new(version, Self::is_flexible(version)));
                }

                fn decode(input: &mut Decoder, version: i16) -> Result<Self, DecodeError> {
                    let mut message = Self::default();
                    message.read(input, Format::new(version, Self::is_flexible(version)))?;
                    Ok(message)
                }

                throttle_time!($($fields)*);
            }

            $(structure!($name $fields $($tagged)?);)*
        }
    };
}

macro_rules! structure {
    ($name:ident $fields:tt) => {
        structure!($name $fields {});
    };
    (
        $name:ident
        { $($field:ident: $type:ty [$versions:pat $(, null $null:pat)? $(, default $default:expr)?])* }
        { $(
            $tag:literal => $tagged:ident: $tagged_type:ty
            [$tagged_versions:pat $(, null $tagged_null:pat)? $(, default $tagged_default:expr)?]
        )* }
    ) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $(pub $field: $type,)*
            $(pub $tagged: $tagged_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: initial!($type $(, $default)?),)*
                    $($tagged: initial!($tagged_type $(, $tagged_default)?),)*
                }
            }
        }

        impl Nullable for $name {
            const PREFIX: Prefix = Prefix::Presence;
        }

        #[cfg(test)]
        impl Sample for $name {
            fn fill(&mut self, dice: &mut Dice, format: Format) {
                $(if within!(format.version, $versions) {
                    self.$field.fill(dice, format$(.nullable(within!(format.version, $null)))?);
                })*
                $(if within!(format.version, $tagged_versions) && dice.flip() {
                    self.$tagged.fill(dice, format$(.nullable(within!(format.version, $tagged_null)))?);
                })*
            }
        }

        impl Field for $name {
            fn write(&self, out: &mut Encoder, format: Format) {
                $(if within!(format.version, $versions) {
                    mark!($field, out);
                    self.$field.write(out, format$(.nullable(within!(format.version, $null)))?);
                })*
                if format.flexible {
                    write_tagged(out, &[$((
                        $tag,
                        (within!(format.version, $tagged_versions)
                            && self.$tagged.ne(&initial!($tagged_type $(, $tagged_default)?)))
                        .then_some(format$(.nullable(within!(format.version, $tagged_null)))?),
                        &self.$tagged,
                    )),*]);
                }
            }

            fn read(&mut self, input: &mut Decoder, format: Format) -> Result<(), DecodeError> {
                $(if within!(format.version, $versions) {
                    self.$field.read(input, format$(.nullable(within!(format.version, $null)))?)?;
                })*
                if !format.flexible {
                    return Ok(());
                }
                read_tagged(input, &mut [$((
                    $tag,
                    within!(format.version, $tagged_versions)
                        .then_some(format$(.nullable(within!(format.version, $tagged_null)))?),
                    &mut self.$tagged,
                )),*])
            }
        }
    };
}

/// Lets the sender set a response's throttle time without knowing its type.
macro_rules! mark {
    (throttle_time_ms, $out:ident) => {
        $out.mark_throttle_time()
    };
    ($other:ident, $out:ident) => {};
}

/// Lets the receiver read it in the same way. The first struct is the message itself.
macro_rules! throttle_time {
    ({ $($field:ident: $type:ty [$($versions:tt)*])* } $($inner:tt)*) => {
        $(throttle_time!($field $field);)*
    };
    (throttle_time_ms $field:ident) => {
        fn throttle_time_ms(&self) -> i32 {
            self.$field
        }
    };
    ($other:ident $field:ident) => {};
}

macro_rules! within {
    ($version:expr) => {
        false
    };
    ($version:expr, $versions:pat) => {
        matches!($version, $versions)
    };
}

macro_rules! initial {
    ($type:ty) => {
        <$type>::default()
    };
    ($type:ty, $default:expr) => {
        $default
    };
}

/// Declares every API: its key, and the module that holds its two messages.
macro_rules! apis {
    ($($name:ident = $code:literal, $module:ident, $request:ident => $response:ident;)*) => {
        use $crate::{Message, Request, Visitor};

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i16)]
        pub enum ApiKey {
            $($name = $code,)*
        }

        impl ApiKey {
            pub const ALL: &[ApiKey] = &[$(ApiKey::$name),*];

            pub const fn from_i16(code: i16) -> Option<ApiKey> {
                match code {
                    $($code => Some(ApiKey::$name),)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $(ApiKey::$name => stringify!($name),)*
                }
            }

            /// The versions that Apache Kafka serves.
            pub const fn versions(self) -> std::ops::RangeInclusive<i16> {
                match self {
                    $(ApiKey::$name => $request::VERSIONS,)*
                }
            }

            pub fn is_flexible(self, version: i16) -> bool {
                match self {
                    $(ApiKey::$name => $request::is_flexible(version),)*
                }
            }

            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(ApiKey::$name => visitor.visit::<$request>(),)*
                }
            }
        }

        #[test]
        fn every_message_survives_a_round_trip_in_every_version() {
            $(
                super::round_trip::check::<$request>();
                super::round_trip::check::<$response>();
            )*
        }

        $(
            mod $module;
            pub use $module::*;

            impl Request for $request {
                const KEY: ApiKey = ApiKey::$name;
                type Response = $response;
            }
        )*
    };
}
