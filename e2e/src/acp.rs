//! A plain ACP client on each transport, which shows tests the messages as they are on the wire.

use std::process::{ExitStatus, Stdio};

use futures::{SinkExt, StreamExt};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::TcpStream,
    process::{Child, ChildStdout, Command},
    sync::mpsc,
    task::JoinSet,
    time::timeout,
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{self, Message, client::IntoClientRequest, handshake::client::Response},
};

use crate::{Client, PATIENCE};

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

enum Transport {
    Http {
        client: Client,
        streams: JoinSet<()>,
        sender: mpsc::UnboundedSender<Value>,
        inbox: mpsc::UnboundedReceiver<Value>,
    },
    Socket(Box<Socket>),
    Stdio(Box<(Child, Lines<BufReader<ChildStdout>>)>),
}

pub struct AcpClient {
    transport: Transport,
    next_id: u64,
    /// The result of `initialize`.
    pub agent: Value,
    /// What has arrived, and no test has taken.
    pub backlog: Vec<Value>,
}

impl AcpClient {
    /// Initialized, and listening on the connection's stream.
    pub async fn http(client: &Client) -> Self {
        let reply = client.post("/acp", Self::initialize()).await;
        let id = reply.headers.get("acp-connection-id").cloned();
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut acp = Self::on(Transport::Http {
            client: client.clone(),
            streams: JoinSet::new(),
            sender,
            inbox,
        });
        acp.agent = reply.ok()["result"].take();
        assert_eq!(id.expect("a connection id"), acp.connection_id());
        acp.listen(None).await;
        acp
    }

    /// Initialized.
    pub async fn websocket(client: &Client) -> Self {
        let request = client
            .request(Method::GET, "/acp")
            .build()
            .expect("a request");
        let bearer = request
            .headers()
            .get("authorization")
            .map(|value| value.to_str().expect("a token"));
        let headers: Vec<_> = bearer
            .map(|bearer| ("authorization", bearer))
            .into_iter()
            .collect();
        Self::on_socket(Self::upgrade(client, &headers).await.expect("an upgrade").0)
            .initialized()
            .await
    }

    /// Asks for a WebSocket with only these headers. A refusal is its status.
    pub async fn upgrade(
        client: &Client,
        headers: &[(&'static str, &str)],
    ) -> Result<(Socket, Response), u16> {
        let mut request = format!("{}/acp", client.url.replacen("http", "ws", 1))
            .into_client_request()
            .expect("a URL");
        for (name, value) in headers {
            request
                .headers_mut()
                .insert(*name, value.parse().expect("a header"));
        }
        tokio_tungstenite::connect_async(request)
            .await
            .map_err(|error| match error {
                tungstenite::Error::Http(response) => response.status().as_u16(),
                error => panic!("no answer to the upgrade: {error}"),
            })
    }

    pub fn on_socket(socket: Socket) -> Self {
        Self::on(Transport::Socket(Box::new(socket)))
    }

    /// Runs the command as an editor would. Every line of its output must be JSON.
    pub fn spawn(command: std::process::Command) -> Self {
        let child = Command::from(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut child = child.expect("the command");
        let lines = BufReader::new(child.stdout.take().expect("its output")).lines();
        Self::on(Transport::Stdio(Box::new((child, lines))))
    }

    fn on(transport: Transport) -> Self {
        Self {
            transport,
            next_id: 1,
            agent: Value::Null,
            backlog: Vec::new(),
        }
    }

    /// The request, which offers files.
    pub fn initialize() -> Value {
        let capabilities = json!({ "fs": { "readTextFile": true, "writeTextFile": true } });
        let params = json!({ "protocolVersion": 1, "clientCapabilities": capabilities });
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
    }

    pub async fn initialized(mut self) -> Self {
        self.send(Self::initialize()).await;
        self.agent = self.answer(0).await.expect("initialize");
        self
    }

    pub fn connection_id(&self) -> &str {
        self.agent["agentCapabilities"]["_meta"]["qwen"]["connectionId"]
            .as_str()
            .expect("a connection id")
    }

    /// A request of `client` that names this connection.
    pub fn http_request(&self, client: &Client, method: Method) -> RequestBuilder {
        client
            .request(method, "/acp")
            .header("acp-connection-id", self.connection_id())
            .header("accept", "text/event-stream")
    }

    /// Over HTTP, opens the session's stream or the connection's.
    pub async fn listen(&mut self, session: Option<&str>) {
        let Transport::Http { client, .. } = &self.transport else {
            return;
        };
        let request = self
            .http_request(client, Method::GET)
            .timeout(PATIENCE * 10);
        let request = session
            .iter()
            .fold(request, |request, id| request.header("acp-session-id", *id));
        let mut chunks = request
            .send()
            .await
            .and_then(|reply| reply.error_for_status())
            .expect("a stream")
            .bytes_stream();
        let Transport::Http {
            streams, sender, ..
        } = &mut self.transport
        else {
            return;
        };
        let sender = sender.clone();
        let stream = if session.is_some() {
            "session"
        } else {
            "connection"
        };
        streams.spawn(async move {
            let mut unread = Vec::new();
            while let Some(Ok(chunk)) = chunks.next().await {
                unread.extend_from_slice(&chunk);
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    if let Some(data) = unread.drain(..=end).as_slice().strip_prefix(b"data: ") {
                        let mut message: Value = serde_json::from_slice(data).expect("JSON");
                        message["stream"] = json!(stream);
                        sender.send(message).ok();
                    }
                }
            }
        });
    }

    pub async fn send(&mut self, message: Value) {
        self.send_text(&message.to_string()).await;
    }

    pub async fn send_text(&mut self, text: &str) {
        if let Transport::Http { client, .. } = &self.transport {
            let request = self
                .http_request(client, Method::POST)
                .header("content-type", "application/json");
            assert_eq!(
                request
                    .body(text.to_owned())
                    .send()
                    .await
                    .expect("a reply")
                    .status(),
                202
            );
        }
        match &mut self.transport {
            Transport::Http { .. } => {}
            Transport::Socket(socket) => socket
                .send(Message::text(text))
                .await
                .expect("an open socket"),
            Transport::Stdio(process) => {
                let input = process.0.stdin.as_mut().expect("an open input");
                input
                    .write_all(format!("{text}\n").as_bytes())
                    .await
                    .expect("a reader");
            }
        }
    }

    /// `None` once a socket or a command's output has closed. Over HTTP, `stream` says where a
    /// message came.
    pub async fn receive(&mut self) -> Option<Value> {
        let parse =
            |text: &str| serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"));
        let receiving = async {
            match &mut self.transport {
                Transport::Http { inbox, .. } => inbox.recv().await,
                Transport::Stdio(process) => process
                    .1
                    .next_line()
                    .await
                    .expect("text")
                    .as_deref()
                    .map(parse),
                Transport::Socket(socket) => loop {
                    if let Message::Text(text) = socket.next().await?.ok()? {
                        return Some(parse(&text));
                    }
                },
            }
        };
        timeout(PATIENCE, receiving)
            .await
            .unwrap_or_else(|_| panic!("nothing more came after {:#?}", self.backlog))
    }

    /// Takes the first message that is `wanted`, waiting for it if need be.
    pub async fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.backlog.iter().position(&wanted) {
                return self.backlog.remove(index);
            }
            let message = self
                .receive()
                .await
                .unwrap_or_else(|| panic!("the connection closed after {:#?}", self.backlog));
            self.backlog.push(message);
        }
    }

    pub async fn take_call(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method).await
    }

    pub async fn take_update(&mut self, kind: &str) -> Value {
        self.take(|message| message["params"]["update"]["sessionUpdate"] == kind)
            .await["params"]["update"]
            .take()
    }

    /// Sends a request, and returns its id.
    pub async fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.send(
            json!({ "jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params }),
        )
        .await;
        self.next_id
    }

    /// The request's result, or its error.
    pub async fn answer(&mut self, id: u64) -> Result<Value, Value> {
        let answer = self
            .take(|message| message["id"] == id && message["method"].is_null())
            .await;
        answer
            .get("result")
            .cloned()
            .ok_or_else(|| answer["error"].clone())
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.begin(method, params).await;
        self.answer(id).await
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
            .await;
    }

    pub async fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
            .await;
    }

    /// Opens a session, listens to it, and returns its id.
    pub async fn open(&mut self, cwd: &std::path::Path) -> String {
        let opened = self
            .call("session/new", json!({ "cwd": cwd, "mcpServers": [] }))
            .await
            .expect("a session");
        let id = opened["sessionId"].as_str().expect("a session id");
        self.listen(Some(id)).await;
        id.to_owned()
    }

    pub async fn begin_prompt(&mut self, session: &str, text: &str) -> u64 {
        self.begin(
            "session/prompt",
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }),
        )
        .await
    }

    /// Answers the next permission request, and returns its parameters.
    pub async fn choose(&mut self, option: &str) -> Value {
        let mut request = self.take_call("session/request_permission").await;
        self.reply(
            &request,
            json!({ "outcome": { "outcome": "selected", "optionId": option } }),
        )
        .await;
        request["params"].take()
    }

    /// Waits for a turn to end normally, and takes what the agent has said.
    pub async fn finish_turn(&mut self, id: u64) -> String {
        assert_eq!(
            self.answer(id).await.expect("a turn")["stopReason"],
            "end_turn"
        );
        let is_speech = |message: &mut Value| {
            message["params"]["update"]["sessionUpdate"] == "agent_message_chunk"
        };
        let chunks: Vec<_> = self.backlog.extract_if(.., is_speech).collect();
        chunks
            .iter()
            .filter_map(|chunk| chunk["params"]["update"]["content"]["text"].as_str())
            .collect()
    }

    /// A turn that needs no answer from the client.
    pub async fn turn(&mut self, session: &str, text: &str) -> String {
        let id = self.begin_prompt(session, text).await;
        self.finish_turn(id).await
    }

    /// Closes a command's input, and waits for its end.
    pub async fn hang_up(&mut self) -> ExitStatus {
        let Transport::Stdio(process) = &mut self.transport else {
            panic!("this is no command")
        };
        drop(process.0.stdin.take());
        timeout(PATIENCE, process.0.wait())
            .await
            .expect("the command's end")
            .expect("its status")
    }
}
