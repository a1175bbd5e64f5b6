//! Functions of dates and times.

use jiff::tz::TimeZone;

use super::Pattern::{Bigint, Date, Int, Optional, Text, Time, Timestamp, Unit};
use super::{Apply, Call, Derived, Function, function};
use crate::Value;
use crate::clock::{self, DAY, Pattern};
use crate::error::{Flaw, Outcome, flaw};

const DATE_LETTERS: &str = "GuyDMLdQqYwWEecF";
const TIME_LETTERS: &str = "ahKkHmsSAnN";

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Days,
    TimeOfDay,
    Millis,
}

pub fn all() -> Vec<Function> {
    let shifting = |name, about, of, scale, sign: i64| {
        function(name, about)
            .prepared(&[Unit, Int, of], of, move |_| Box::new(move |a| shift(a, scale, sign)))
    };
    let zoned = |first| [first, Text, Optional(&Text)];
    let same = |a: &[Value]| Ok(a[0].clone());
    vec![
        function("CONVERT_TZ", "What a clock in the second zone shows when one in the first shows this.")
            .prepared(&[Timestamp, Text, Text], Timestamp, convert),
        shifting("DATEADD", "So much later.", Date, Scale::Days, 1),
        shifting("DATESUB", "So much earlier.", Date, Scale::Days, -1),
        function("DATETOSTRING", "FORMAT_DATE of days since 1970.")
            .prepared(&[Int, Text], Text, |it| printing(it, Scale::Days)),
        function("FORMAT_DATE", "Written by that pattern.")
            .prepared(&[Date, Text], Text, |it| printing(it, Scale::Days)),
        function("FORMAT_TIME", "Written by that pattern.")
            .prepared(&[Time, Text], Text, |it| printing(it, Scale::TimeOfDay)),
        function("FORMAT_TIMESTAMP", "Written by that pattern, in that time zone.").prepared(
            &zoned(Timestamp),
            Text,
            |it| printing(it, Scale::Millis),
        ),
        function("FROM_DAYS", "The date so many days after 1970-01-01.").plain(&[Int], Date, same),
        function("FROM_UNIXTIME", "The time so many milliseconds after 1970.").plain(
            &[Bigint],
            Timestamp,
            same,
        ),
        function("PARSE_DATE", "Read by that pattern, which may end before the text does.").prepared(
            &[Text; 2],
            Date,
            |it| parsing(it, Scale::Days),
        ),
        function("PARSE_TIME", "Read by that pattern.")
            .prepared(&[Text; 2], Time, |it| parsing(it, Scale::TimeOfDay)),
        function("PARSE_TIMESTAMP", "Read by that pattern, in its own time zone or else that one.").prepared(
            &zoned(Text),
            Timestamp,
            |it| parsing(it, Scale::Millis),
        ),
        function("STRINGTODATE", "PARSE_DATE, as days since 1970.")
            .prepared(&[Text; 2], Int, |it| parsing(it, Scale::Days)),
        function("STRINGTOTIMESTAMP", "PARSE_TIMESTAMP, as milliseconds since 1970.").prepared(
            &zoned(Text),
            Bigint,
            |it| parsing(it, Scale::Millis),
        ),
        shifting("TIMEADD", "So much later, around midnight.", Time, Scale::TimeOfDay, 1),
        shifting("TIMESTAMPADD", "So much later.", Timestamp, Scale::Millis, 1),
        shifting("TIMESTAMPSUB", "So much earlier.", Timestamp, Scale::Millis, -1),
        function("TIMESTAMPTOSTRING", "FORMAT_TIMESTAMP of milliseconds since 1970.").prepared(
            &zoned(Bigint),
            Text,
            |it| printing(it, Scale::Millis),
        ),
        shifting("TIMESUB", "So much earlier, around midnight.", Time, Scale::TimeOfDay, -1),
        function("UNIX_DATE", "The days from 1970-01-01 to today, or to that date.")
            .plain(&[], Int, |_| Ok((clock::now() / DAY).into()))
            .volatile()
            .plain(&[Date], Int, same),
        function("UNIX_TIMESTAMP", "The milliseconds from 1970 to now, or to that time.")
            .plain(&[], Bigint, |_| Ok(clock::now().into()))
            .volatile()
            .plain(&[Timestamp], Bigint, same),
    ]
}

impl Scale {
    fn millis(self, count: i64) -> i64 {
        if self == Scale::Days { count * DAY } else { count }
    }

    fn count(self, millis: i64) -> Outcome<Value> {
        Ok(match self {
            Scale::Days => i32::try_from(millis.div_euclid(DAY)).map_err(|_| out_of_range())?.into(),
            Scale::TimeOfDay => millis.rem_euclid(DAY).into(),
            Scale::Millis => millis.into(),
        })
    }
}

fn out_of_range() -> Flaw {
    Flaw::new("the result is beyond the range of its type")
}

fn shift(a: &[Value], scale: Scale, sign: i64) -> Outcome<Value> {
    let by = sign * a[0].integer() * a[1].integer();
    // A date moves by whole days only.
    let by = if scale == Scale::Days { by / DAY * DAY } else { by };
    scale.count(scale.millis(a[2].integer()).checked_add(by).ok_or_else(out_of_range)?)
}

fn convert(call: &Call<'_>) -> Apply {
    let (from, to) = (Derived::new(call, 1, clock::zone), Derived::new(call, 2, clock::zone));
    Box::new(move |a| {
        let instant = clock::instant(clock::millis_in(clock::civil(a[0].integer())?, &*from.get(a)?)?)?;
        Ok(clock::millis(to.get(a)?.to_datetime(instant)).into())
    })
}

fn patterned(
    call: &Call<'_>,
    apply: impl Fn(&Value, &Pattern, &TimeZone) -> Outcome<Value> + Send + Sync + 'static,
) -> Apply {
    let (pattern, zone) = (Derived::new(call, 1, Pattern::new), Derived::new(call, 2, clock::zone));
    Box::new(move |a| match a.len() {
        3 => apply(&a[0], &*pattern.get(a)?, &*zone.get(a)?),
        _ => apply(&a[0], &*pattern.get(a)?, &TimeZone::UTC),
    })
}

fn printing(call: &Call<'_>, scale: Scale) -> Apply {
    patterned(call, move |value, pattern, zone| match scale {
        Scale::Days if pattern.has(TIME_LETTERS) => flaw!("a date has no time of day for the pattern"),
        Scale::TimeOfDay if pattern.has(DATE_LETTERS) => flaw!("a time of day has no date for the pattern"),
        _ => Ok(pattern.print(scale.millis(value.integer()), zone)?.into()),
    })
}

fn parsing(call: &Call<'_>, scale: Scale) -> Apply {
    let allows_rest = call.expr.of == crate::Type::Date;
    patterned(call, move |value, pattern, zone| {
        let (time, own_zone) = pattern.read_start(value.text(), allows_rest)?;
        match scale {
            Scale::Millis => Ok(clock::millis_in(time, own_zone.as_ref().unwrap_or(zone))?.into()),
            Scale::TimeOfDay if pattern.has(DATE_LETTERS) => {
                flaw!("a time of day has no date for the pattern")
            }
            _ => scale.count(clock::millis(time)),
        }
    })
}
