//! The Agent Client Protocol, for editors. What it calls a session is a conversation here.

mod cards;
mod conversation;
mod prompt;
mod server;
mod terminal;
mod updates;

use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
};
use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result};
use tokio::sync::oneshot;

use crate::config::Paths;
use server::Server;

type Editor = ConnectionTo<Client>;

/// An answer that comes later, while other requests are served.
type Later<T> = oneshot::Receiver<Result<T>>;

#[derive(Clone)]
struct Shared(Arc<Mutex<Server>>);

/// Serves on standard input and output until the editor goes.
pub async fn serve(paths: Paths, overrides: Vec<String>) -> Result<()> {
    let shared = Shared(Arc::new(Mutex::new(Server::new(paths, overrides)?)));
    let agent = Agent.v1().name("perch");

    let server = shared.clone();
    let agent = agent.on_receive_request(
        async move |request: InitializeRequest, responder, _| {
            responder.respond_with_result(server.with(|server| Ok(server.initialize(&request))))
        },
        on_receive_request!(),
    );

    let server = shared.clone();
    let agent = agent.on_receive_request(
        async move |request: NewSessionRequest, responder, editor| {
            responder.respond_with_result(server.with(|server| server.create(&request, editor)))
        },
        on_receive_request!(),
    );

    let server = shared.clone();
    let agent = agent.on_receive_request(
        async move |request: LoadSessionRequest, responder, editor| {
            let loaded = server.with(|server| server.load(&request, editor));
            tokio::spawn(async { responder.respond_with_result(answer(loaded).await) });
            Ok(())
        },
        on_receive_request!(),
    );

    let server = shared.clone();
    let agent = agent.on_receive_request(
        async move |request: PromptRequest, responder, _| {
            let ended = server.with(|server| server.prompt(request));
            tokio::spawn(async { responder.respond_with_result(answer(ended).await) });
            Ok(())
        },
        on_receive_request!(),
    );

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
    fn with<T>(&self, act: impl FnOnce(&mut Server) -> Result<T>) -> Result<T, Error> {
        let mut server = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        act(&mut server).map_err(for_editor)
    }
}

async fn answer<T>(later: Result<Later<T>, Error>) -> Result<T, Error> {
    let answer = later?.await.context("the conversation's host stopped");
    answer.flatten().map_err(for_editor)
}

fn for_editor(error: anyhow::Error) -> Error {
    let mut reported = Error::internal_error();
    reported.message = format!("{error:#}");
    reported
}
