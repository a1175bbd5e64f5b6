//! Internal to Kasen: framed connections.
