//! Security: users.
