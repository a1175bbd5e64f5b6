//! What ksqlDB's messages mean, since Kasen's are in other words. The pairs are model-labelled.

use anyhow::{Result, bail};
use kasen_sql::Reason::{self, *};

/// Each reason with parts of the messages that stand for it, in lower case. A message may fit several.
const MEANINGS: &[(Reason, &[&str])] = &[
    (Syntax, &["syntax error", "negative integers"]),
    (Literal, &["number overflows", "invalid numeric literal", "failed to parse", "numeric field overflow"]),
    (UnknownSource, &["not a valid stream/table", "unknown stream/table", "does not exist."]),
    (UnknownSource, &["stream test does not exist"]),
    (
        UnknownColumn,
        &[
            "cannot be resolved",
            "window bounds column",
            "does not exist in the schema",
            "could not find field",
            "support the following columns",
        ],
    ),
    (UnknownFunction, &["can't find any functions"]),
    (UnknownType, &["cannot resolve unknown type"]),
    (AmbiguousColumn, &["is ambiguous"]),
    (
        DuplicateColumn,
        &["duplicate value columns", "duplicate key columns", "duplicate field names", "duplicate column"],
    ),
    (ReservedName, &["reserved column name", "inserting into column"]),
    (
        Type,
        &[
            "cannot compare",
            "comparison with null",
            "cannot construct",
            "constructor cannot be empty",
            "cast of ",
        ],
    ),
    (
        Type,
        &[
            "invalid input syntax for type",
            "operator does not exist",
            "arithmetic on types",
            "arithmetic types",
            "like condition",
        ],
    ),
    (Arguments, &["does not accept parameters", "must be a literal", "ambiguous method parameters"]),
    (
        Clause,
        &[
            "queries on windowed tables",
            "table functions cannot",
            "pull queries don't support",
            "support limit clause",
        ],
    ),
    (Grouping, &["group by", "cannot be applied to a table source"]),
    (JoinCondition, &["invalid join condition", "invalid comparison expression"]),
    (
        JoinSources,
        &["windowed source", "number of partitions don't match", "not the same source", "invalid join order"],
    ),
    (
        JoinSources,
        &[
            "invalid join type",
            "occurrences of the same source",
            "join on a foreign key",
            "within clause",
            "self joins",
            "on windowed tables",
        ],
    ),
    (
        Key,
        &[
            "primary key",
            "in its projection",
            "missing from projection",
            "contains a key column",
            "map keys, including",
        ],
    ),
    (Key, &["multiple columns including null"]),
    (NoValueColumns, &["no value columns"]),
    (Header, &["header"]),
    (
        Property,
        &[
            "wrap_single_value",
            "cannot supply both",
            "configuration ",
            "following configs",
            "property from the with",
        ],
    ),
    (Property, &["cannot both exist", "unknown format", "window_size", "window_type", "timestamp column, "]),
    (
        Format,
        &[
            "map types with string keys",
            "format does not support",
            "intermediate type",
            "maps with string keys",
            "format only supports",
            "format can only be used",
        ],
    ),
    (Registry, &["schema registry"]),
    (Exists, &["already exists"]),
    (ReadOnly, &["read-only", "not supported on source"]),
    (
        Mismatch,
        &[
            "insert into a stream",
            "incompatible schema",
            "sink schema is",
            "numeric field overflow",
            "unable to serialize",
        ],
    ),
    (Mismatch, &["columns and values to match", "invalid result type", "failed to insert values"]),
    (NotQueryable, &["isn't queryable"]),
    (
        Lookup,
        &["table scan", "key column for disjunct", "specify every key", "comparison condition on the key"],
    ),
    (
        Lookup,
        &["a comparison must", "key columns can not be null", "bound on key columns", "like condition must"],
    ),
];

/// A message that is not in the table fails, so that no refusal passes unread.
pub fn check(expected: &str, reason: Reason, message: &str) -> Result<()> {
    let lowered = expected.to_lowercase();
    let fitting = MEANINGS.iter().filter(|(_, parts)| parts.iter().any(|part| lowered.contains(part)));
    // A case without a message asks only for a refusal.
    if reason == Unsupported || !(expected.is_empty() || fitting.into_iter().any(|it| it.0 == reason)) {
        bail!("it is refused as {reason:?} ({message}), which is not known to mean {expected:?}");
    }
    Ok(())
}
