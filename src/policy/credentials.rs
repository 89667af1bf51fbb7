//! Where people keep their keys and tokens.

/// Under the home folder. Each is hidden whole.
pub const HIDDEN: [&str; 25] = [
    ".aws",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/hub",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg/private-keys-v1.d",
    ".gnupg/secring.gpg",
    ".kube/config",
    ".local/share/keyrings",
    ".my.cnf",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
];

/// Files of settings, which are hidden only if they hold one of these words.
pub const HIDDEN_IF_HOLDING: [(&str, &[&str]); 3] = [
    (".npmrc", &["_auth", "_password"]),
    (".yarnrc.yml", &["npmAuth"]),
    (".docker/config.json", &["\"auth\"", "\"identitytoken\""]),
];

pub const SSH_FOLDER: &str = ".ssh";

/// The names of those that a build tool reads.
pub const FOR_REGISTRIES: [&str; 4] = [".npmrc", ".yarnrc.yml", ".netrc", "credentials.toml"];

/// Programs that read a credential by themselves.
pub const READERS: [&str; 22] = [
    "aws",
    "az",
    "curl",
    "docker",
    "doctl",
    "gcloud",
    "gh",
    "git",
    "glab",
    "gpg",
    "helm",
    "kubectl",
    "mysql",
    "psql",
    "rsync",
    "scp",
    "sftp",
    "ssh",
    "ssh-add",
    "terraform",
    "twine",
    "wget",
];

/// For a file in [`SSH_FOLDER`] whose text begins with `start`.
pub fn is_private_key(name: &str, start: &str) -> bool {
    (name.starts_with("id_") && !name.ends_with(".pub")) || start.contains("PRIVATE KEY")
}

/// All the places, under the home folder, in which a credential may be.
pub fn places() -> impl Iterator<Item = &'static str> {
    let settings = HIDDEN_IF_HOLDING.map(|(name, _)| name);
    [SSH_FOLDER, ".gnupg"]
        .into_iter()
        .chain(HIDDEN)
        .chain(settings)
}
