//! A cache that nothing invalidates, to put in front of a gateway.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{Method, StatusCode, Uri},
};
use tokio::net::TcpListener;

use super::http::Connection;

/// How many more checks get the same answer.
const REUSES: usize = 8;

/// Returns the cache's URL.
pub async fn in_front_of(gateway: String) -> String {
    let answers = Arc::new(Mutex::new(HashMap::<_, Vec<String>>::new()));
    let relay = move |method: Method, uri: Uri, body: String| async move {
        let is_check = uri.path().ends_with("/check");
        let key = format!("{uri} {body}");
        let cached = answers.lock().unwrap().get_mut(&key).and_then(Vec::pop);
        if let Some(answer) = cached {
            return (StatusCode::OK, answer);
        }
        let send = move || {
            Connection::to(&gateway)
                .send(method.as_str(), &uri.to_string(), &body)
                .unwrap()
        };
        let (status, answer) = tokio::task::spawn_blocking(send).await.unwrap();
        if is_check && status == 200 {
            answers
                .lock()
                .unwrap()
                .insert(key, vec![answer.clone(); REUSES]);
        }
        (StatusCode::from_u16(status).unwrap(), answer)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(relay)).into_future());
    url
}
