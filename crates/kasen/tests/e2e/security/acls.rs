//! Security: acls.
