//! Internal to Kasen: the HTTP server.
