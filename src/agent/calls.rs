//! The calls of one reply, in the order written.

use futures_util::future::join_all;

use super::{Agent, Brain, Worker};
use crate::orchestrator::Call;
use crate::protocol::event::Event;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::session::Origin;
use crate::tools::{self, Context};

impl Agent {
    /// Each starts once the one before it has returned. Only neighbours that may overlap go together.
    pub(super) async fn run_calls(
        &self,
        calls: &[ToolCall],
        brain: &Brain,
        worker: &Worker<'_>,
    ) -> Vec<ToolResult> {
        let run = async |call: &ToolCall| {
            let origin = worker.id.map_or(Origin::MainAgent, Origin::SubAgent);
            let context = Context {
                call: Call {
                    id: Some(call.id.clone()),
                    origin,
                    cancel: worker.cancel.clone(),
                },
                context_window: brain.context_window(),
                sub_agents: worker.id.is_none().then_some(self),
            };
            let result = worker.tools.run(call, &context).await;
            self.journal
                .record(worker.id, Event::ToolResult(result.clone()));
            result
        };
        let mut results = Vec::new();
        for together in
            calls.chunk_by(|one, next| tools::may_overlap(one) && tools::may_overlap(next))
        {
            results.extend(join_all(together.iter().map(&run)).await);
        }
        results
    }
}
