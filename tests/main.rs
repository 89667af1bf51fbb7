//! perch through its real binary, on real PTYs, in the real sandbox. Only the model is faked.
//!
//! `portable` has the tests that run on every system.
#![cfg(target_os = "linux")]

mod acp;
mod approvals;
mod board;
mod composer;
mod conversations;
mod edits;
mod environment;
mod faults;
mod fidelity;
mod files;
mod first_run;
mod holds;
mod hooks;
mod install;
mod layers;
mod limits;
mod long_output;
mod mcp;
mod models;
mod network;
mod pane;
mod pictures;
mod planning;
mod providers;
mod released;
mod remote;
mod retries;
mod review;
mod sandbox;
mod screens;
mod scripting;
mod sessions;
mod support;
mod switching;
mod terminals;
mod tui;
mod turns;
mod undo;
mod web;
mod worktrees;
