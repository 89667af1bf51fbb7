//! Finding the programs in a script that an earlier command could have put on the `PATH`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::orchestrator::Settings;
use crate::os::IS_WINDOWS;
use crate::policy::dialect::{Dialect, program_extensions};
use crate::policy::script;
use crate::protocol::machine::Found;
use crate::protocol::session::Spec;

/// The bare names in `source` that would run a file which a command can write.
pub async fn programs(
    source: &str,
    dialect: Dialect,
    spec: &Spec,
    settings: &Settings,
) -> Result<BTreeSet<String>> {
    let names = bare_names(source, dialect);
    let path = spec.env.get("PATH").map_or("", String::as_str);
    let extensions = program_extensions().filter(|_| IS_WINDOWS).chain([""]);
    let places = std::env::split_paths(path).flat_map(|folder| {
        let folder = spec.cwd.join(folder);
        extensions
            .clone()
            .map(move |extension| (folder.clone(), extension))
    });
    let (folders, extensions): (Vec<PathBuf>, Vec<&str>) = places.unzip();

    // One query, as a table: a row of the folders, then a row for each name in those folders.
    let mut table = folders.clone();
    for name in &names {
        let places = folders.iter().zip(&extensions);
        table.extend(places.map(|(folder, extension)| folder.join(format!("{name}{extension}"))));
    }
    let table = settings.backend().look(table).await?;
    let mut rows = table.chunks(folders.len().max(1));
    let folders = rows.next().unwrap_or_default();

    let workspace = &settings.machine_info().await?.workspace;
    let sandbox = settings.machine().latest_sandbox();
    let is_writable = |path: &Path| match &sandbox {
        _ if path.starts_with(workspace) => true,
        Some(ready) => ready.profile.check_write(path).is_ok(),
        None => false,
    };

    let mut planted = BTreeSet::new();
    for (name, files) in names.into_iter().zip(rows) {
        if is_planted(folders, files, is_writable) {
            planted.insert(name);
        }
    }
    Ok(planted)
}

fn bare_names(source: &str, dialect: Dialect) -> BTreeSet<String> {
    script::parse_as(dialect, source)
        .commands
        .into_iter()
        .filter_map(|command| command.words.into_iter().next())
        .filter(|name| !name.contains(std::path::is_separator))
        .collect()
}

/// The first of `files` that exists is the one that runs. It may be a link out of its folder, or into one.
fn is_planted(folders: &[Found], files: &[Found], is_writable: impl Fn(&Path) -> bool) -> bool {
    let first = folders.iter().zip(files).find(|(_, file)| file.is_file);
    first.is_some_and(|(folder, file)| is_writable(&folder.path) || is_writable(&file.path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_name_is_looked_up() {
        let names = bare_names("./build | grep x && /bin/ls $(wc -l)", Dialect::Bash);
        assert_eq!(Vec::from_iter(names), ["grep", "wc"]);
    }

    #[test]
    fn the_first_file_on_the_path_decides() {
        // An empty path stands for a file that is not there.
        let found = |path: &str| Found {
            path: path.into(),
            is_folder: false,
            is_file: !path.is_empty(),
        };
        let table = [
            (["/work/bin", "/bin"], ["/work/bin/wc", "/bin/wc"], true),
            (["/work/bin", "/bin"], ["", "/bin/wc"], false),
            (["/bin", "/work/bin"], ["/bin/wc", "/work/bin/wc"], false),
            (["/work/bin", "/bin"], ["/bin/rm", "/bin/wc"], true),
            (["/opt", "/bin"], ["/work/wc", "/bin/wc"], true),
            (["/work/bin", "/bin"], ["", ""], false),
        ];
        for (folders, files, expected) in table {
            let is_writable = |path: &Path| path.starts_with("/work");
            let planted = is_planted(&folders.map(found), &files.map(found), is_writable);
            assert_eq!(planted, expected, "{files:?}");
        }
    }
}
