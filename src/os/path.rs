//! Paths in one spelling.

use std::path::{Component, Path, PathBuf};

/// Of a path that exists. On Windows it has no `\\?\` before it, which few programs can read.
pub use dunce::canonicalize as canonical;

/// Joins and removes `..` without looking at the disk.
pub fn absolute(base: &Path, name: impl AsRef<Path>) -> PathBuf {
    let mut path = PathBuf::new();
    for component in base.join(name).components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            other => path.push(other),
        }
    }
    path
}

/// Absolute, with the links followed in as much of it as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    for start in path.ancestors() {
        if let Ok(resolved) = canonical(start)
            && let Ok(rest) = path.strip_prefix(start)
        {
            return absolute(&resolved, rest);
        }
    }
    path
}

/// `~` is `home`, and a relative path starts at `base`.
pub fn expand(path: &Path, home: &Path, base: &Path) -> PathBuf {
    path.strip_prefix("~")
        .map_or_else(|_| base.join(path), |rest| home.join(rest))
}

/// The nearest folder at or above `folder` that has a `.git`.
pub fn repository_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The folder that one of git's one-line files names after `label`.
pub fn follow_pointer(file: &Path, label: &str) -> Option<PathBuf> {
    let text = super::text_file::read(file, 4096).ok()?;
    let target = text.strip_prefix(label)?.trim();
    canonical(file.parent()?.join(target)).ok()
}

/// The folders that must be made before `path` can be, the outermost first.
pub fn missing_parents(path: &Path) -> Vec<&Path> {
    let parents = path.ancestors().skip(1);
    let mut missing: Vec<&Path> = parents.take_while(|folder| !folder.exists()).collect();
    missing.reverse();
    missing
}
