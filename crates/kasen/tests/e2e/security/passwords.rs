//! Security: passwords.
