//! perch through its real binary, on real PTYs, in the real sandbox. Only the model is faked.

mod sandbox;
mod sessions;
mod support;
mod tui;
