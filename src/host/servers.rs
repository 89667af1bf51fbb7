//! `/mcp`, and the list of commands, which waits for the servers' prompts.

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::Host;
use super::clients::Client;
use crate::protocol::event::Level;
use crate::protocol::host::{Live, ServerAction};
use crate::tools::{SignIn, Tokens};

impl Host {
    pub(super) async fn show_commands(&self, client: &Client) -> Result<()> {
        let first = self.agent.commands().await?;
        client.show(Live::Commands {
            commands: first.clone(),
        });

        let servers = self.agent.servers().all();
        if servers.is_empty() {
            return Ok(());
        }
        let settled = join_all(servers.iter().map(|server| async {
            server.settled().await;
            server.catch_up().await;
        }));
        client.while_there(settled).await;
        let commands = self.agent.commands().await?;
        if commands != first {
            client.show(Live::Commands { commands });
        }
        Ok(())
    }

    pub(super) async fn act_on_server(
        &self,
        name: &str,
        action: ServerAction,
        client: &Client,
    ) -> Result<()> {
        let server = self.agent.servers().named(name)?;
        match action {
            ServerAction::Restart => {}
            ServerAction::Login => {
                let sign_in = SignIn::begin(&self.paths, &server.settings).await?;
                let address = sign_in.address().to_owned();
                let invitation = format!(
                    "Sign in to {name} in your browser:\n{address}\n\
                     If that is on another machine, use `perch mcp login {name}`."
                );
                client.say(Level::Info, invitation);
                client.show(Live::SignIn { address });

                let read = |address: &str| sign_in.answer_in(address);
                let Some(answer) = client.while_there(sign_in.callback.answer(&read)).await else {
                    return Ok(());
                };
                sign_in.finish(answer?).await?;
            }
            ServerAction::Logout => {
                let tokens = Tokens::of(&self.paths, &server.settings)?;
                ensure!(tokens.forget(), "you are not signed in to {name}");
            }
        }
        server.restart();
        client.while_there(server.settled()).await;
        client.say(Level::Info, server.describe());
        Ok(())
    }
}
