//! What PostgreSQL and MySQL send to connectors.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{self, UnwindSafe};
use std::sync::Once;

use kasen_connect::data::Data;
use kasen_connectors::offline::{self, Decimals, Form, Modes};

use super::{Target, choose, counted, utf8};

pub const TARGET: Target = Target {
    name: "databases",
    parsers: &[(b'p', postgres_message), (b'v', value), (b'a', array), (b'm', mysql_row)],
};

fn postgres_message(input: &[u8]) -> Option<()> {
    let cells = offline::postgres_cells(input).ok()?;
    assert!(cells.iter().map(|cell| 1 + cell.map_or(0, <[u8]>::len)).sum::<usize>() < input.len());
    Some(())
}

/// From the bits of the first byte.
fn modes(input: &[u8]) -> Option<(Modes, &[u8])> {
    let (bits, rest) = input.split_first()?;
    let has = |bit: u8| bits >> bit & 1 == 1;
    let modes = Modes {
        decimals: [Decimals::Precise, Decimals::Precise, Decimals::Text, Decimals::Double]
            [usize::from(bits & 3)],
        has_connect_times: has(2),
        has_micro_times: has(3),
        has_text_intervals: has(4),
        has_precise_unsigned: has(5),
        takes_unknown: has(6),
    };
    Some((modes, rest))
}

/// A value is read for its column's schema, and must fit that.
fn value(input: &[u8]) -> Option<()> {
    use Form::*;
    let (modes, rest) = modes(input)?;
    #[rustfmt::skip]
    let forms = [
        Boolean, Int32, Unsigned64, Float32, Decimal(Some((9, 2))), Decimal(None), Money, Bytea, Bits(10), Date, Time(3),
        Time(6), ZonedTime, Timestamp(3), Timestamp(6), ZonedTimestamp(6), Interval, Point, Array(Date.into()),
    ];
    let (form, text) = choose(&forms, rest)?;
    let (schema, value) = (form.schema(&modes).unwrap(), form.read(text, &modes).ok()?);
    schema.conform(value.clone()).unwrap_or_else(|error| panic!("{value:?} as {form:?}: {error}"));
    drop(Data::new(schema, value).meaning());
    Some(())
}

fn array(input: &[u8]) -> Option<()> {
    let items = offline::split_array(utf8(input)?).ok()?;
    assert_eq!(offline::split_array(&offline::join_array(items.iter().cloned())).unwrap(), items);
    Some(())
}

fn mysql_row(input: &[u8]) -> Option<()> {
    let (modes, rest) = modes(input)?;
    let (table_map, row) = counted(rest)?;
    let names = [(8, "latin1"), (45, "utf8mb4"), (54, "utf16"), (63, "binary")];
    let charsets = HashMap::from(names.map(|(id, name)| (id, name.to_owned())));
    unless_the_library_panics(|| offline::mysql_values(table_map, row, &charsets, &modes).ok())?
        .iter()
        .for_each(|it| drop(it.payload()));
    Some(())
}

/// mysql_common panics on some values that no server sends, which fails only their connector. That would end every run
/// before it had tried Kasen's own code.
fn unless_the_library_panics<T>(read: impl FnOnce() -> Option<T> + UnwindSafe) -> Option<T> {
    static HOOK: Once = Once::new();
    thread_local!(static IS_THEIRS: Cell<bool> = const { Cell::new(false) });
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            IS_THEIRS.set(panic.location().is_some_and(|at| at.file().contains("mysql_common")));
            if !IS_THEIRS.get() {
                usual(panic);
            }
        }));
    });
    panic::catch_unwind(read)
        .unwrap_or_else(|panic| if IS_THEIRS.get() { None } else { panic::resume_unwind(panic) })
}
