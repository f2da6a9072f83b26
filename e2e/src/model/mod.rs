//! Models that play a script, so that real agents run with no network.

mod messages;
mod openai;
mod script;
mod steered;

pub use messages::MessagesModel;
pub use openai::OpenAiModel;
pub use steered::{SteeredModel, Thread};

/// Serves on a free loopback port, and returns the URL.
async fn serve(routes: axum::Router) -> (String, tokio::task::JoinHandle<()>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0")
        .await
        .expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let serving = async {
        axum::serve(listener, routes)
            .await
            .expect("the model's server")
    };
    (url, tokio::spawn(serving))
}
