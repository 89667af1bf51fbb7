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

/// The same as `path.starts_with(top)`, but most answers come from the bytes alone. The witness asks
/// this dozens of times for each call.
pub fn is_within(path: &Path, top: &Path) -> bool {
    let [own, other] = [path, top].map(|path| path.as_os_str().as_encoded_bytes());
    let shared = shared_length(own.as_chunks::<8>().0, other.as_chunks().0) * 8;
    let shared = shared + shared_length(&own[shared..], &other[shared..]);
    let is_in_name = |rest: &[u8]| !matches!(rest, [] | [b'/', ..] | [b'.'] | [b'.', b'/', ..]);
    match (&own[shared..], &other[shared..]) {
        _ if super::IS_WINDOWS => path.starts_with(top),
        ([] | [b'/', ..], []) => true,
        (own, other) if is_in_name(own) && is_in_name(other) => false,
        _ => path.starts_with(top),
    }
}

fn shared_length<T: PartialEq>(one: &[T], other: &[T]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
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

#[test]
fn within_agrees_with_the_standard_library_on_every_short_path() {
    let mut paths = vec![String::new()];
    for length in 0..5 {
        let longest = paths.iter().filter(|path| path.len() == length);
        let longer =
            longest.flat_map(|path| ["/", ".", "a", "b"].map(|end| format!("{path}{end}")));
        paths.extend(Vec::from_iter(longer));
    }
    let deeper = Vec::from_iter(paths.iter().map(|path| format!("/folder{path}")));
    paths.extend(deeper.into_iter().filter(|path| path.len() < 11));
    for path in paths.iter().map(Path::new) {
        for top in paths.iter().map(Path::new) {
            assert_eq!(
                is_within(path, top),
                path.starts_with(top),
                "{path:?} {top:?}"
            );
        }
    }
}
