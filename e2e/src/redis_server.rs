//! A Redis server of the test's own.

use std::{net::TcpListener, process::Command};

use tempfile::TempDir;

use crate::Process;

/// It keeps what it has acknowledged across [`RedisServer::restart`].
pub struct RedisServer {
    pub process: Process,
    port: u16,
    folder: TempDir,
}

impl RedisServer {
    pub fn start() -> Self {
        let folder = TempDir::new().expect("a folder for Redis");
        // Redis cannot pick a port itself, and another test may take the one that was free a moment ago.
        for _ in 0..10 {
            let port =
                TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a free port").port();
            if let Some(process) = launch(port, &folder) {
                return Self { process, port, folder };
            }
        }
        panic!("redis-server does not start");
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Kills the server if it runs, and starts it again on the same port and data.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.port, &self.folder).expect("redis-server starts again");
    }

    /// Runs one command, such as `["KEYS", "*"]`.
    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).and_then(|client| client.get_connection()).expect("Redis");
        redis::Cmd::new().arg(words).query(&mut connection).expect("a reply from Redis")
    }
}

fn launch(port: u16, folder: &TempDir) -> Option<Process> {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
    command.args(["--appendonly", "yes", "--appendfsync", "no"]).current_dir(folder);
    let mut process = Process::spawn(&mut command);
    process.wait_for_line("Ready to accept connections").map(|_| process)
}
