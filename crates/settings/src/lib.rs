//! Internal to Kasen: broker and topic settings.
