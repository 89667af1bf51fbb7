//! perch through its real binary, on real PTYs, in the real sandbox. Only the model is faked.

mod acp;
mod approvals;
mod composer;
mod conversations;
mod faults;
mod fidelity;
mod files;
mod first_run;
mod holds;
mod hooks;
mod layers;
mod limits;
mod mcp;
mod network;
mod pane;
mod pictures;
mod providers;
mod remote;
mod retries;
mod sandbox;
mod sessions;
mod support;
mod terminals;
mod tui;
