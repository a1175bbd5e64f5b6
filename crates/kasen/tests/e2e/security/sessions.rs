//! Security: sessions.
