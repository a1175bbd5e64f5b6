//! From text to a syntax tree. Nothing here knows which streams, columns or functions there are.

pub mod ast;
mod connectors;
mod cursor;
mod expression;
mod lexer;
mod query;
mod script;
mod statement;

pub use cursor::RESERVED;
pub use script::{Piece, Variables, ends_with_statement, interpret, split};
pub use statement::{KEYWORDS, parse, parse_columns, parse_name};
