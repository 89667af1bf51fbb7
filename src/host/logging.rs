//! The hosts' log.

use tracing_appender::rolling::{Builder, Rotation};

use crate::config::Paths;
use crate::os::{self, process};

const KEPT_FILES: usize = 7;

/// A host that can't open its log goes on without one.
pub fn start(paths: &Paths) {
    let _ = os::create_private_dir(&paths.logs());
    let files = Builder::new()
        .rotation(Rotation::DAILY)
        .max_log_files(KEPT_FILES)
        .filename_prefix("perch")
        .filename_suffix("log")
        .build(paths.logs());
    if let Ok(files) = files {
        tracing_subscriber::fmt()
            .with_writer(files)
            .with_max_level(tracing::Level::INFO)
            .init();
    }

    // Half a host is worse than none: the next one adopts the sessions.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("the host panicked at {:?}", panic.location());
        process::exit_now(101);
    }));
}
