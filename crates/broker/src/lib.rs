//! Internal to Kasen: listeners, request handlers and drivers.
