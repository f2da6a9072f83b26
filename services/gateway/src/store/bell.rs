//! Wakes the tasks of this process that wait on a topic.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub(super) struct Bell(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

impl Bell {
    pub fn listen(&self, topic: &str) -> Listener {
        let rings = self.0.lock().entry(topic.to_owned()).or_default().subscribe();
        Listener { bell: self.clone(), topic: topic.to_owned(), rings: Some(rings) }
    }

    pub fn ring(&self, topic: &str) {
        if let Some(listeners) = self.0.lock().get(topic) {
            listeners.send_replace(());
        }
    }

    pub fn ring_all(&self) {
        self.0.lock().values().for_each(|listeners| listeners.send_replace(()));
    }
}

/// Hears of one topic from when it is made.
pub struct Listener {
    bell: Bell,
    topic: String,
    /// Taken on drop, under the bell's lock, so that exactly one listener finds itself the last.
    rings: Option<watch::Receiver<()>>,
}

impl Listener {
    /// Returns at once if the topic was rung since the last call.
    pub async fn rung(&mut self) {
        if let Some(rings) = &mut self.rings {
            // The sender stays for as long as it has a listener.
            rings.changed().await.ok();
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut topics = self.bell.0.lock();
        self.rings = None;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}
