//! The Agent Client Protocol, for editors. What it calls a session is a conversation here.

mod auth;
mod cards;
mod conversation;
mod options;
mod prompt;
mod server;
mod terminal;
mod updates;

use std::sync::{Arc, Mutex};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AuthenticateRequest, CancelNotification, CloseSessionRequest, InitializeRequest,
    ListSessionsRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
    ResumeSessionRequest, SetSessionConfigOptionRequest, SetSessionModeRequest,
};
use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::Result;
use futures_util::future::BoxFuture;

pub use auth::SignIn;

use crate::config::Paths;
use crate::os::locked;
use server::Server;

type Editor = ConnectionTo<Client>;

/// An answer that may come later, while other requests are served.
type Later<T> = BoxFuture<'static, Result<T>>;

#[derive(Clone)]
struct Shared(Arc<Mutex<Server>>);

/// Serves on standard input and output until the editor goes.
pub async fn serve(paths: Paths, overrides: Vec<String>) -> Result<()> {
    let shared = Shared(Arc::new(Mutex::new(Server::new(paths, overrides)?)));
    let agent = Agent.v1().name("perch");

    macro_rules! answering {
        ($($request:ty => $method:ident,)*) => {{
            let builder = agent;
            $(
                let server = shared.clone();
                let builder = builder.on_receive_request(
                    async move |request: $request, responder, editor| {
                        let later = server.with(|server| server.$method(request, editor));
                        tokio::spawn(async { responder.respond_with_result(answer(later).await) });
                        Ok(())
                    },
                    on_receive_request!(),
                );
            )*
            builder
        }};
    }
    let agent = answering! {
        InitializeRequest => initialize,
        AuthenticateRequest => authenticate,
        NewSessionRequest => create,
        LoadSessionRequest => load,
        ResumeSessionRequest => resume,
        ListSessionsRequest => list,
        CloseSessionRequest => close,
        SetSessionConfigOptionRequest => set_option,
        SetSessionModeRequest => set_mode,
        PromptRequest => prompt,
    };

    let agent = agent.on_receive_notification(
        async move |cancel: CancelNotification, _| {
            let _ = shared.with(|server| server.cancel(&cancel));
            Ok(())
        },
        on_receive_notification!(),
    );
    Ok(agent.connect_to(Stdio::new()).await?)
}

impl Shared {
    fn with<T>(&self, act: impl FnOnce(&mut Server) -> Result<T>) -> Result<T> {
        act(&mut locked(&self.0))
    }
}

async fn answer<T>(later: Result<Later<T>>) -> Result<T, Error> {
    async { later?.await }.await.map_err(|error| {
        let mut reported = match error.is::<auth::Required>() {
            true => Error::auth_required(),
            false => Error::internal_error(),
        };
        reported.message = format!("{error:#}");
        reported
    })
}
