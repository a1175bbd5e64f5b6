//! The limits of the language. The manual states them.

pub const STATEMENT_BYTES: usize = 256 << 10;
/// Of expressions, and of types.
pub const DEPTH: usize = 100;
/// Of the types in one column, counting each field.
pub const TYPE_PARTS: usize = 10_000;
pub const COLUMNS: usize = 2000;
pub const JOINS: usize = 16;
pub const NAME_BYTES: usize = 255;
pub const DECIMAL_DIGITS: u32 = 500;
/// Of a string or bytes that a function makes.
pub const VALUE_BYTES: usize = 8 << 20;
/// Of one request.
pub const STATEMENTS: usize = 1000;
/// Of the names and values of a session's variables together.
pub const VARIABLES_BYTES: usize = 1 << 20;
/// Of an array that a function makes, and of the rows that one record becomes.
pub const ELEMENTS: usize = 100_000;
/// What the expressions of one clause may make of one record, in bytes. Each call of a lambda counts too.
pub const EFFORT: usize = 64 << 20;
/// The same for all the rows of a key or a page that a pull query looks at, which it cannot be stopped within.
pub const PAGE_EFFORT: usize = 4 * EFFORT;
