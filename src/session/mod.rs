//! Sessions: from a request to a running command, and from its output to what the model is told.

mod backend;
mod definitions;
mod editor;
pub mod guidance;
mod handle;
mod local;
mod manager;
mod notes;
mod output;
mod pattern;
mod persistent;
mod picture;
mod progress;
pub mod remote;
mod request;
mod shell;
mod spare;
pub mod sweep;
mod tracked;
mod update;
mod wait;

pub use backend::{Backend, LocalFuture};
pub use editor::{Editor, helper_main as editor_helper_main};
pub use handle::Handle;
pub use local::Local;
pub use manager::{Manager, NewSession};
pub use notes::{Origin, Recount};
pub use output::{Budget, Lookup, Mark};
pub use persistent::{CarriedState, Persistent};
pub use request::{Request, Resolver, Yield};
pub use shell::Syntax;
pub use spare::Spare;
pub use tracked::{Claim, Session};
pub use update::Update;
pub use wait::{Prompted, Stop, Wait};
#[cfg(any(test, fuzzing))]
pub use {definitions::fuzz as fuzz_definitions, output::fuzz as fuzz_output};
