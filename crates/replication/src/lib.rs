//! Internal to Kasen: a partition's replica roles.
