//! A blocking HTTP/1.1 connection. It shares the cores with the servers, so it does as little as it
//! can.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::Value;
use skillgate_e2e::{ADMIN_TOKEN, PATIENCE};

pub struct Connection {
    pub token: String,
    host: String,
    stream: BufReader<TcpStream>,
}

impl Connection {
    pub fn to(url: &str) -> Self {
        let host = url.trim_start_matches("http://").to_owned();
        let stream = TcpStream::connect(&host).expect("a connection");
        stream
            .set_nodelay(true)
            .and_then(|()| stream.set_read_timeout(Some(PATIENCE)))
            .expect("socket options");
        Self {
            token: ADMIN_TOKEN.to_owned(),
            host,
            stream: BufReader::new(stream),
        }
    }

    /// The body of the answer, which must be a success.
    pub fn send(&mut self, method: &str, path: &str, body: &str) -> String {
        let mut answer = vec![0; self.start(method, path, body)];
        self.stream.read_exact(&mut answer).expect("a body");
        String::from_utf8(answer).expect("text")
    }

    pub fn post(&mut self, path: &str, body: &Value) -> String {
        self.send("POST", path, &body.to_string())
    }

    /// The socket of an endless answer, to read without blocking.
    pub fn stream(mut self, path: &str) -> TcpStream {
        self.start("GET", path, "");
        let stream = self.stream.into_inner();
        stream.set_nonblocking(true).expect("socket options");
        stream
    }

    /// Sends a request, and reads the answer's head. Returns the length of its body.
    fn start(&mut self, method: &str, path: &str, body: &str) -> usize {
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\nIf-Match: *\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.host,
            self.token,
            body.len()
        );
        self.stream
            .get_mut()
            .write_all(request.as_bytes())
            .expect("room for the request");
        let mut lines = self
            .stream
            .by_ref()
            .lines()
            .map(|line| line.expect("an answer"));
        let status = lines.next().expect("a status");
        assert!(
            status.starts_with("HTTP/1.1 20"),
            "{method} {path}: {status}"
        );
        let length = |line: String| {
            let (_, value) = line
                .split_once(": ")
                .filter(|(name, _)| name.eq_ignore_ascii_case("content-length"))?;
            value.parse::<usize>().ok()
        };
        lines
            .take_while(|line| !line.is_empty())
            .filter_map(length)
            .sum()
    }
}

/// Shares `items` among this many connections, each on a thread of its own.
pub fn in_parallel<T: Sync>(
    url: &str,
    connections: usize,
    items: &[T],
    work: impl Fn(&mut Connection, &T) + Sync,
) {
    std::thread::scope(|scope| {
        for share in items.chunks(items.len().div_ceil(connections)) {
            scope.spawn(|| {
                let mut connection = Connection::to(url);
                share.iter().for_each(|item| work(&mut connection, item));
            });
        }
    });
}
