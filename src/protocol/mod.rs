//! The plain types that perch's processes exchange and store.
//!
//! These are a public format. A field may be added with a default; none is renamed or removed.

pub mod approval;
pub mod changes;
pub mod diff;
pub mod event;
pub mod forwarding;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod guidance;
pub mod host;
mod image;
pub mod keeper;
pub mod machine;
pub mod mention;
pub mod model;
pub mod receipt;
pub mod sandbox;
pub mod session;
pub mod slash;
pub mod standing;
pub mod text;
pub mod tool;
mod workspace;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use workspace::Workspace;

/// Sent first to and by keepers, wardens and exec servers; a host has [`host::VERSION`]. It rises
/// when a side must behave differently for an older peer.
pub const VERSION: u32 = 1;

/// The first argument that puts the binary in an internal role.
pub mod role {
    pub const HOST: &str = "__host";
    pub const KEEPER: &str = "__keeper";
    pub const WARDEN: &str = "__warden";
    pub const FILES: &str = "__files";
    pub const FETCH: &str = "__fetch";
    pub const EDITOR: &str = "__editor";
    pub const TRIAL: &str = "__trial";
    pub const PROBE: &str = "__probe";

    /// For an error about a process in `role` that is stuck. Only Linux lets it have a name of its own.
    pub fn how_to_find(role: &str) -> String {
        if crate::os::IS_LINUX {
            format!(
                "look for its perch-{} process with ps",
                role.trim_start_matches('_')
            )
        } else {
            let viewer = if crate::os::IS_WINDOWS {
                "in Task Manager"
            } else {
                "with ps"
            };
            format!("look {viewer} for the perch that has {role} on its command line")
        }
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty) $(, $extra:ident)?) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize $(, $extra)?)]
        #[serde(transparent)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(ConversationId(String));
id!(
    /// Unique for the user, across conversations.
    SessionId(u32), Copy
);
id!(
    /// Unique in a conversation.
    CardId(u64), Copy
);
id!(
    /// Unique in a session.
    HoldId(u64), Copy
);
id!(
    /// A forwarded connection. Unique on a link.
    TunnelId(u64), Copy
);
id!(
    /// A sub-agent of a conversation.
    AgentId(u64), Copy
);
id!(
    /// The model's name for one of its tool calls.
    CallId(String)
);

/// Bytes inside JSON.
pub mod base64_bytes {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(serde::de::Error::custom)
    }
}
