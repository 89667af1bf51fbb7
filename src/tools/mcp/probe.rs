//! The current revision's handshake, with a server that may know only the earlier one.

use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

/// rmcp would wait for ten seconds, and the first request would go without the server's tools.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Answers `server/discover` in place of a server that passes over what it does not know.
pub struct Impatient<T> {
    inner: T,
    awaited: Option<RequestId>,
    given_up: Option<RequestId>,
}

impl<T> Impatient<T> {
    pub fn new(inner: T) -> Self {
        Self {
            inner,
            awaited: None,
            given_up: None,
        }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Impatient<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &message
            && matches!(sent.request, ClientRequest::DiscoverRequest(_))
        {
            self.awaited = Some(sent.id.clone());
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        if let Some(id) = self.awaited.take() {
            let answer = tokio::time::timeout(PATIENCE, self.inner.receive()).await;
            return answer.unwrap_or_else(|_| {
                self.given_up = Some(id.clone());
                let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "no answer", None);
                Some(JsonRpcMessage::error(error, Some(id)))
            });
        }
        loop {
            let message = self.inner.receive().await?;
            let answers = match &message {
                JsonRpcMessage::Response(response) => Some(&response.id),
                JsonRpcMessage::Error(error) => error.id.as_ref(),
                _ => None,
            };
            // A server that was only slow to start answers after all.
            if answers.is_none() || answers != self.given_up.as_ref() {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.inner.close().await
    }
}
