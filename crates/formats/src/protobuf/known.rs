//! Files that a schema may import without a reference, and the messages that stand for one plain value.
//!
//! Those under `google/protobuf/` come with the compiler.

use jiff::Timestamp;
use jiff::civil::{Date, Time};

use crate::avro::logical::read_decimal;
use crate::{Result, Value};

/// Each file's name, what it imports, and what it defines. Its package is its folder.
const FILES: &[(&str, &str, &str)] = &[
    ("confluent/type/decimal", "", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    (
        "confluent/meta",
        "google/protobuf/descriptor",
        "message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "google/type/calendar_period",
        "",
        "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4;
           QUARTER = 5; HALF = 6; YEAR = 7; }",
    ),
    (
        "google/type/color",
        "google/protobuf/wrappers",
        "message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }",
    ),
    ("google/type/date", "", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/datetime",
        "google/protobuf/duration",
        "message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5;
           int32 seconds = 6; int32 nanos = 7;
           oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
         message TimeZone { string id = 1; string version = 2; }",
    ),
    (
        "google/type/dayofweek",
        "",
        "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
           FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }",
    ),
    ("google/type/decimal", "", "message Decimal { string value = 1; }"),
    (
        "google/type/expr",
        "",
        "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }",
    ),
    ("google/type/fraction", "", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    (
        "google/type/interval",
        "google/protobuf/timestamp",
        "message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }",
    ),
    ("google/type/latlng", "", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/localized_text", "", "message LocalizedText { string text = 1; string language_code = 2; }"),
    ("google/type/money", "", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/month",
        "",
        "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
           JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }",
    ),
    (
        "google/type/phone_number",
        "",
        "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
           oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }",
    ),
    (
        "google/type/postal_address",
        "",
        "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
           string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7;
           string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10;
           string organization = 11; }",
    ),
    ("google/type/quaternion", "", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    (
        "google/type/timeofday",
        "",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

pub(super) fn source(file: &str) -> Option<String> {
    let (name, import, definitions) =
        FILES.iter().find(|(name, ..)| file.strip_suffix(".proto") == Some(name))?;
    let package = name.rsplit_once('/')?.0.replace('/', ".");
    let import = if import.is_empty() { String::new() } else { format!("import \"{import}.proto\";") };
    Some(format!("syntax = \"proto3\"; package {package}; {import} {definitions}"))
}

#[derive(Clone, Copy)]
pub(super) enum Known {
    Timestamp,
    Date,
    Time,
    Decimal,
    Wrapper,
}

impl Known {
    pub fn of(message: &str) -> Option<Known> {
        const WRAPPED: [&str; 9] =
            ["Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"];
        Some(match message {
            "google.protobuf.Timestamp" => Known::Timestamp,
            "google.type.Date" => Known::Date,
            "google.type.TimeOfDay" => Known::Time,
            "confluent.type.Decimal" => Known::Decimal,
            _ if WRAPPED.contains(&message.strip_prefix("google.protobuf.")?.strip_suffix("Value")?) => {
                Known::Wrapper
            }
            _ => return None,
        })
    }

    /// `None` where the message has no such meaning, as for a date without a year.
    pub fn plain(self, message: &Value) -> Option<Value> {
        fn part<T: TryFrom<i128>>(message: &Value, name: &str) -> Option<T> {
            message.get(name)?.to_integer().ok()
        }
        match self {
            Known::Timestamp => {
                let nanos = part(message, "nanos").filter(|nanos| (0..1_000_000_000).contains(nanos))?;
                Timestamp::new(part(message, "seconds")?, nanos).ok().map(Value::Timestamp)
            }
            Known::Date => {
                let year = part(message, "year").filter(|year| *year > 0)?;
                Date::new(year, part(message, "month")?, part(message, "day")?).ok().map(Value::Date)
            }
            Known::Time => {
                let [hours, minutes, seconds] =
                    ["hours", "minutes", "seconds"].map(|name| part(message, name));
                Time::new(hours?, minutes?, seconds?, part(message, "nanos")?).ok().map(Value::Time)
            }
            Known::Decimal => {
                read_decimal(&message.get("value")?.to_bytes().ok()?, part(message, "scale")?).ok()
            }
            Known::Wrapper => message.get("value").cloned(),
        }
    }

    pub fn message(self, plain: &Value) -> Result<Value> {
        let numbers = |parts: &[(&str, i64)]| {
            parts.iter().map(|(name, it)| ((*name).into(), Value::Long(*it))).collect()
        };
        Ok(Value::Struct(match self {
            Known::Timestamp => {
                let nanos = plain.to_timestamp()?.as_nanosecond();
                let (seconds, nanos) = (nanos.div_euclid(1_000_000_000), nanos.rem_euclid(1_000_000_000));
                numbers(&[("seconds", seconds as i64), ("nanos", nanos as i64)])
            }
            Known::Date => {
                let date = plain.to_date()?;
                numbers(&[
                    ("year", date.year().into()),
                    ("month", date.month().into()),
                    ("day", date.day().into()),
                ])
            }
            Known::Time => {
                let time = plain.to_time()?;
                numbers(&[
                    ("hours", time.hour().into()),
                    ("minutes", time.minute().into()),
                    ("seconds", time.second().into()),
                    ("nanos", time.subsec_nanosecond().into()),
                ])
            }
            Known::Decimal => {
                let decimal = plain.to_decimal()?;
                let (unscaled, scale) = decimal.as_bigint_and_scale();
                let mut members: Vec<_> =
                    numbers(&[("precision", decimal.digits() as i64), ("scale", scale)]);
                members.push(("value".into(), Value::Bytes(unscaled.to_signed_bytes_be())));
                members
            }
            Known::Wrapper => vec![("value".into(), plain.clone())],
        }))
    }
}
