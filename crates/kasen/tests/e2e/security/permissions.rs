//! Security: permissions.
