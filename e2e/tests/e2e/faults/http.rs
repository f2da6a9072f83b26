//! The least HTTP that the load needs. In a debug build, a full client costs more than the services
//! that it tests.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use skillgate_e2e::ADMIN_TOKEN;

/// Longer than a freeze and a slow request together, so that a request that is given up is a
/// violation.
const GIVE_UP: Duration = Duration::from_secs(20);

pub struct Connection {
    address: String,
    stream: Option<BufReader<TcpStream>>,
}

impl Connection {
    pub fn to(url: &str) -> Self {
        Self {
            address: url.trim_start_matches("http://").to_owned(),
            stream: None,
        }
    }

    /// The status and the body. A request is never sent twice.
    pub fn send(&mut self, method: &str, path: &str, body: &str) -> io::Result<(u16, String)> {
        let mut stream = self.stream.take().map_or_else(|| self.open(), Ok)?;
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {}\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            self.address,
            body.len()
        );
        stream.get_mut().write_all(request.as_bytes())?;

        let mut line = String::new();
        let mut status = None;
        let mut length = 0;
        while line != "\r\n" {
            line.clear();
            if stream.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if status.is_none() {
                status = Some(line[9..12].parse().expect("a status"));
            } else if let Some(digits) = line.strip_prefix("content-length: ") {
                length = digits.trim_end().parse().expect("a length");
            }
            assert!(
                !line.starts_with("transfer-encoding"),
                "{path} has no length"
            );
        }
        let mut body = vec![0; length];
        stream.read_exact(&mut body)?;
        self.stream = Some(stream);
        Ok((
            status.expect("a status"),
            String::from_utf8(body).expect("text"),
        ))
    }

    fn open(&self) -> io::Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(GIVE_UP))?;
        Ok(BufReader::new(stream))
    }
}
