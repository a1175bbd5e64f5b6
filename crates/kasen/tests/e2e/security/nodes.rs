//! Security: nodes.
