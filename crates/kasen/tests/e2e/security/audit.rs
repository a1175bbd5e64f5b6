//! Security: audit.
