//! A blocking HTTP/1.1 client that takes refusals and broken connections as answers.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use skillgate_e2e::PATIENCE;

pub struct Caller {
    host: String,
    token: &'static str,
    /// More lines for each request's head.
    pub headers: String,
    stream: Option<BufReader<TcpStream>>,
}

impl Caller {
    pub fn new(url: &str, token: &'static str) -> Self {
        Self {
            host: url.trim_start_matches("http://").to_owned(),
            token,
            headers: String::new(),
            stream: None,
        }
    }

    /// The status and the body of the answer to a request such as `GET /me`. The status is 0 if
    /// there was none.
    pub fn send(&mut self, request: &str, body: &str) -> (u16, String) {
        self.exchange(request, body).unwrap_or_default()
    }

    /// Sends `body` as the start of one of `length` bytes, and leaves the answer unread.
    pub fn begin(&mut self, request: &str, length: usize, body: &str) -> io::Result<TcpStream> {
        let mut stream = match self.stream.take() {
            Some(open) => open.into_inner(),
            None => self.connect()?,
        };
        let head = format!(
            "{request} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n{}\
             Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
             Content-Length: {length}\r\n\r\n",
            self.host, self.token, self.headers
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(body.as_bytes())?;
        Ok(stream)
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(&self.host)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    fn exchange(&mut self, request: &str, body: &str) -> io::Result<(u16, String)> {
        let mut stream = BufReader::new(self.begin(request, body.len(), body)?);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let number_after = |label: &str| {
            let (_, rest) = head.split_once(label)?;
            rest.split_whitespace().next()?.parse::<usize>().ok()
        };
        let status = number_after("HTTP/1.1 ").unwrap_or_default() as u16;
        let Some(length) = number_after("content-length: ") else {
            return Ok((status, String::new()));
        };
        let mut answer = vec![0; length];
        stream.read_exact(&mut answer)?;
        self.stream = Some(stream);
        Ok((status, String::from_utf8_lossy(&answer).into_owned()))
    }
}

/// The status of the answer that has arrived on a connection, or 0.
pub fn status_so_far(mut stream: TcpStream) -> u16 {
    let mut line = [0; 12];
    let read = stream
        .set_nonblocking(true)
        .and_then(|()| stream.read_exact(&mut line));
    read.ok()
        .and_then(|()| str::from_utf8(&line[9..]).ok()?.parse().ok())
        .unwrap_or_default()
}
