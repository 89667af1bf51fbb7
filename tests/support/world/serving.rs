//! A world whose model keeps one server's rules.

use super::{KEY, World};
use crate::support::{Server, json};

impl World {
    /// With every preset leading to its fake, and this one chosen with its usual model.
    pub fn with_server(chosen: Server) -> Self {
        let world = Self::unconfined();
        world.set(&format!("provider = \"{}\"\nmodel = \"\"", chosen.name()));
        for server in Server::all() {
            let name = server.name();
            let port = world.model.port;
            world.set(&format!(
                "providers.{name}.base_url = \"http://127.0.0.1:{port}/{name}/v1\""
            ));
            if server != Server::ChatGpt {
                world.set_env(&format!("{}_API_KEY", name.to_uppercase()), KEY);
            }
        }
        let tokens =
            json!({"access": KEY, "refresh": "dummy-refresh-token", "expires_ms": u64::MAX});
        world.write(
            "../perch/state/keys/chatgpt.json",
            json!({"client_id": "client", "tokens": tokens}).to_string(),
        );
        world
    }
}
