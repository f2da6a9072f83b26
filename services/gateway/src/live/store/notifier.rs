//! Wakes the tasks of this process that wait on a topic.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Notifier(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

impl Notifier {
    pub fn listen(&self, topic: &str) -> Listener {
        let changes = self
            .0
            .lock()
            .entry(topic.to_owned())
            .or_default()
            .subscribe();
        Listener {
            notifier: self.clone(),
            topic: topic.to_owned(),
            changes: Some(changes),
        }
    }

    pub fn notify(&self, topic: &str) {
        if let Some(listeners) = self.0.lock().get(topic) {
            listeners.send_replace(());
        }
    }

    pub fn notify_all(&self) {
        self.0
            .lock()
            .values()
            .for_each(|listeners| listeners.send_replace(()));
    }
}

/// Receives a topic's notifications from its creation on.
pub struct Listener {
    notifier: Notifier,
    topic: String,
    /// Taken on drop, under the notifier's lock, so that exactly one listener finds itself the
    /// last.
    changes: Option<watch::Receiver<()>>,
}

impl Listener {
    /// Returns at once if the topic was notified since the last call.
    pub async fn notified(&mut self) {
        if let Some(changes) = &mut self.changes {
            // The sender stays for as long as it has a listener.
            changes.changed().await.ok();
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut topics = self.notifier.0.lock();
        self.changes = None;
        if topics
            .get(&self.topic)
            .is_some_and(watch::Sender::is_closed)
        {
            topics.remove(&self.topic);
        }
    }
}
