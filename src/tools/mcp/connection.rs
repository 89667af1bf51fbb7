//! An MCP server that is up, and what it offers.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, Prompt, ServerCapabilities,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, RoleClient};
use tokio::time::timeout;

/// For what a server is of use without.
const PATIENCE: Duration = Duration::from_secs(2);

pub type Service = RunningService<RoleClient, Listener>;

/// Hears that a server's lists have changed.
#[derive(Default, Clone)]
pub struct Listener(Arc<AtomicBool>);

pub struct Connection {
    pub service: Service,
    pub tools: RefCell<Vec<Rc<Tool>>>,
    pub prompts: RefCell<Vec<Prompt>>,
    pub capabilities: ServerCapabilities,
    pub instructions: Option<String>,
    pub revision: String,
    /// A request could not be sent, as when a server on HTTP has gone.
    pub is_broken: Cell<bool>,
}

impl Listener {
    fn note_change(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let perch = Implementation::new("perch", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), perch)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }
}

impl Connection {
    pub async fn over(service: Service) -> Result<Self> {
        let info = service.peer_info();
        let info = info.as_deref();
        let connection = Self {
            tools: RefCell::default(),
            prompts: RefCell::default(),
            capabilities: info
                .map(|info| info.capabilities.clone())
                .unwrap_or_default(),
            instructions: info.and_then(|info| info.instructions.clone()),
            revision: info
                .map(|info| info.protocol_version.to_string())
                .unwrap_or_default(),
            is_broken: Cell::new(false),
            service,
        };
        if info.is_some_and(|info| !info.protocol_version.has_initialize()) {
            connection.subscribe().await;
        }
        connection.read_lists().await?;
        Ok(connection)
    }

    pub fn is_closed(&self) -> bool {
        self.is_broken.get() || self.service.is_transport_closed()
    }

    /// If they can't be read, the earlier ones stay, and the next call tries again.
    pub async fn follow_lists(&self) {
        let listener = self.service.service();
        if listener.0.swap(false, Ordering::Relaxed)
            && !matches!(timeout(PATIENCE, self.read_lists()).await, Ok(Ok(())))
        {
            listener.note_change();
        }
    }

    /// In the current revision a server tells of changes only when it is asked to.
    async fn subscribe(&self) {
        let capabilities = &self.capabilities;
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = capabilities.tools.as_ref().and_then(|of| of.list_changed);
        filter.prompts_list_changed = capabilities.prompts.as_ref().and_then(|of| of.list_changed);
        if ![filter.tools_list_changed, filter.prompts_list_changed].contains(&Some(true)) {
            return;
        }
        if let Ok(Ok(mut changes)) = timeout(PATIENCE, self.service.listen(filter)).await {
            let listener = self.service.service().clone();
            tokio::task::spawn_local(async move {
                while let Ok(Some(_)) = changes.next().await {
                    listener.note_change();
                }
            });
        }
    }

    async fn read_lists(&self) -> Result<()> {
        let capabilities = &self.capabilities;
        // Some servers have tools and declare nothing.
        let has_others = capabilities.prompts.is_some() || capabilities.resources.is_some();
        if capabilities.tools.is_some() || !has_others {
            let tools = self.service.list_all_tools().await?;
            self.tools.replace(tools.into_iter().map(Rc::new).collect());
        }
        if capabilities.prompts.is_some()
            && let Ok(Ok(prompts)) = timeout(PATIENCE, self.service.list_all_prompts()).await
        {
            self.prompts.replace(prompts);
        }
        Ok(())
    }
}
