//! Security: tokens.
