//! Quotas and limits.
