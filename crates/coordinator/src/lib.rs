//! Internal to Kasen: consumer groups as state machines.
