//! perch through its real binary, on real PTYs, in the real sandbox. Only the model is faked.

mod approvals;
mod conversations;
mod fidelity;
mod files;
mod layers;
mod network;
mod pictures;
mod providers;
mod sandbox;
mod sessions;
mod support;
mod terminals;
mod tui;
