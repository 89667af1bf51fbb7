//! Paths in the settings that hold a `*` or a `?`.

use std::path::{Path, PathBuf};

use crate::protocol::sandbox::Patterns;

pub fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?'])
}

/// The folder that an absolute pattern starts in, and the rest of it.
pub fn split(pattern: &Path) -> (&Path, &Path) {
    let start = pattern
        .ancestors()
        .find(|start| !is_pattern(start))
        .unwrap_or(pattern);
    (start, pattern.strip_prefix(start).unwrap_or(pattern))
}

/// Those of `entries` that are patterns. `resolve` follows the links in a folder's path.
pub fn compile(
    entries: &[PathBuf],
    resolve: impl Fn(&Path) -> PathBuf,
) -> Result<Patterns, globset::Error> {
    let written = entries
        .iter()
        .filter(|entry| is_pattern(entry))
        .map(|pattern| {
            let (start, rest) = split(pattern);
            let literal = globset::escape(&resolve(start).to_string_lossy());
            let whole = Path::new(&literal).join(rest.components().collect::<PathBuf>());
            whole.to_string_lossy().into_owned()
        });
    written.collect::<Vec<_>>().try_into()
}
