//! What works alike on Linux, macOS and Windows, through the real binary. Only the model is faked.

mod desk;
mod sandbox;
mod sessions;
mod settings;
mod shells;
#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;
