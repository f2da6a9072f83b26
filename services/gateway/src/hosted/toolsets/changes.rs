//! Hears of changes to a server's tools. Since MCP 2026-07-28, a server reports them only to a
//! client that listens.

use std::{convert::Infallible, future::pending, time::Duration};

use rmcp::{Peer, RoleClient, model::SubscriptionFilter};

use super::{limits, transport::Handler};

const FIRST_PAUSE: Duration = Duration::from_secs(1);

/// Listens again whenever the subscription ends, for as long as it is polled.
pub async fn follow(peer: Peer<RoleClient>, handler: Handler) -> Infallible {
    let needs_listener = peer.peer_info().is_some_and(|server| {
        let tools = server.capabilities.tools.as_ref();
        !server.protocol_version.has_initialize()
            && tools.is_some_and(|tools| tools.list_changed == Some(true))
    });
    if !needs_listener {
        return pending().await;
    }
    let mut pause = FIRST_PAUSE;
    loop {
        let wanted = SubscriptionFilter::builder().tools_list_changed().build();
        if let Ok(mut subscription) = peer.listen(wanted).await {
            pause = FIRST_PAUSE;
            // Nobody heard of a change before now.
            handler.note_change();
            while let Ok(Some(_)) = subscription.next().await {
                handler.note_change();
            }
        }
        tokio::time::sleep(pause).await;
        pause = limits::LIST_AGE.min(pause * 2);
    }
}
