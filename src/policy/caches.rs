//! Build tools, and the folders in which they keep what they fetch and build.

use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub struct Tool {
    pub name: &'static str,
    /// Under the home folder. A build fills many folders inside these, and one question covers all.
    pub caches: &'static [&'static str],
}

const fn tool(name: &'static str, caches: &'static [&'static str]) -> Tool {
    Tool { name, caches }
}

const TOOLS: [Tool; 16] = [
    tool("npm", &[".npm"]),
    tool(
        "pnpm",
        &[
            ".local/share/pnpm/store",
            ".cache/pnpm",
            ".local/state/pnpm",
        ],
    ),
    tool("yarn", &[".yarn/berry", ".cache/yarn"]),
    tool("bun", &[".bun/install/cache"]),
    tool("deno", &[".cache/deno"]),
    tool("pip", &[".cache/pip"]),
    tool("uv", &[".cache/uv"]),
    tool("cargo", &[".cargo/registry", ".cargo/git"]),
    tool("go", &[".cache/go-build", "go/pkg"]),
    tool("gradle", &[".gradle"]),
    tool("mvn", &[".m2/repository"]),
    tool("dotnet", &[".nuget/packages"]),
    tool("ccache", &[".ccache", ".cache/ccache"]),
    tool("gem", &[".gem"]),
    tool(
        "chromium",
        &[".config/chromium-headless", ".cache/chromium-headless"],
    ),
    tool(
        "chrome",
        &[
            ".config/google-chrome-headless",
            ".cache/google-chrome-headless",
        ],
    ),
];

impl Tool {
    /// `program` is a process's name, which for npm has its command after it.
    pub fn named(program: &str) -> Option<&'static Self> {
        let name = match program.split(' ').next()? {
            "npx" => "npm",
            "uvx" => "uv",
            name => name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
        };
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// The tool whose cache holds `path`, and that cache.
    pub fn owning(home: &Path, path: &Path) -> Option<(&'static Self, PathBuf)> {
        TOOLS.iter().find_map(|tool| {
            let cache = tool.folders(home).find(|cache| path.starts_with(cache))?;
            Some((tool, cache))
        })
    }

    pub fn folders(&self, home: &Path) -> impl Iterator<Item = PathBuf> {
        self.caches.iter().map(move |cache| home.join(cache))
    }
}

/// Those of all tools, listed or not.
pub fn all(home: &Path) -> impl Iterator<Item = PathBuf> {
    let listed = TOOLS.iter().flat_map(|tool| tool.caches);
    let elsewhere = listed.filter(|cache| !cache.starts_with(".cache/"));
    elsewhere.chain(&[".cache"]).map(|cache| home.join(cache))
}

/// Also for a tool that is not listed.
pub fn is_cache(home: &Path, path: &Path) -> bool {
    path.parent() == Some(&home.join(".cache")) || Tool::owning(home, path).is_some()
}
