//! A Redis server of the test's own.

use std::{
    fs,
    net::TcpListener,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use redis::{Client, FromRedisValue, TlsCertificates};
use tempfile::TempDir;

use crate::{Authority, PATIENCE, Process};

const ACL: &str = include_str!("../../deploy/redis/skillgate.acl");
const LIMITED_PASSWORD: &str = "of-the-limited-user";

/// How to run a server. The default is plain and open.
#[derive(Clone, Default)]
pub struct RedisSetup {
    lines: Vec<String>,
    password: Option<String>,
    /// The authority's certificate, the server's, and its key.
    tls: Option<[String; 3]>,
}

impl RedisSetup {
    /// Adds a line to the configuration.
    pub fn with(mut self, line: &str) -> Self {
        self.lines.push(line.to_owned());
        self
    }

    /// For clients, and between the servers.
    pub fn password(self, password: &str) -> Self {
        Self {
            password: Some(password.to_owned()),
            ..self
        }
    }

    /// For clients, and between the servers.
    pub fn tls(self, authority: &Authority) -> Self {
        let issued = authority.issue("127.0.0.1");
        Self {
            tls: Some([authority.pem(), issued.cert, issued.key]),
            ..self
        }
    }

    pub fn start(&self) -> RedisServer {
        self.start_as(Role::Data)
    }

    /// A replica that has caught up.
    pub fn replica_of(&self, master: &RedisServer) -> RedisServer {
        let replica = self
            .clone()
            .with(&format!("replicaof 127.0.0.1 {}", master.port))
            .start();
        master.wait_for(
            &["INFO", "replication"],
            &format!("port={},state=online", replica.port),
        );
        replica.wait_for(&["INFO", "replication"], "master_link_status:up");
        // Both say so up to a second before the master sends any write. A message travels as writes
        // do, and leaves no key.
        master.query::<()>(&["PUBLISH", "replication", "begun"]);
        replica.wait_for(&["INFO", "commandstats"], "cmdstat_publish:");
        replica
    }

    /// Sentinels that watch `master` under the name `main`, and know each other and its replicas.
    /// They call a master down only after a minute, so that a busy machine causes no failover.
    pub fn sentinels(&self, master: &RedisServer, count: usize) -> Vec<RedisServer> {
        let mut setup = self.clone();
        setup.lines.insert(
            0,
            format!(
                "sentinel monitor main 127.0.0.1 {} {}",
                master.port,
                count / 2 + 1
            ),
        );
        setup = setup
            .with("sentinel down-after-milliseconds main 60000")
            .with("sentinel failover-timeout main 5000");
        setup.lines.extend(
            master
                .setup
                .password
                .iter()
                .map(|password| format!("sentinel auth-pass main {password}")),
        );
        let sentinels: Vec<_> = (0..count).map(|_| setup.start_as(Role::Sentinel)).collect();
        let replicas = master
            .query::<String>(&["INFO", "replication"])
            .matches("state=online")
            .count();
        for sentinel in &sentinels {
            sentinel.wait_for(
                &["INFO", "sentinel"],
                &format!("slaves={replicas},sentinels={count}"),
            );
        }
        sentinels
    }

    /// A cluster of three masters, with a third of the slots each and in their order.
    pub fn cluster(&self) -> Vec<RedisServer> {
        let nodes: Vec<_> = (0..3).map(|_| self.cluster_node()).collect();
        for (index, node) in nodes.iter().enumerate() {
            let slots = (index * 16384 / 3..(index + 1) * 16384 / 3).collect::<Vec<_>>();
            node.exec(redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots));
            node.exec(redis::cmd("CLUSTER").arg("SET-CONFIG-EPOCH").arg(index + 1));
        }
        for (index, node) in nodes.iter().enumerate() {
            nodes[..index].iter().for_each(|other| node.meet(other));
        }
        nodes
            .iter()
            .for_each(|node| node.wait_for(&["CLUSTER", "INFO"], "cluster_state:ok"));
        nodes
    }

    /// Adds a replica to a cluster, and waits until it has caught up.
    pub fn cluster_replica_of(&self, master: &RedisServer, cluster: &[RedisServer]) -> RedisServer {
        let replica = self.cluster_node();
        cluster.iter().for_each(|node| replica.meet(node));
        replica.wait_for(&["CLUSTER", "NODES"], &master.cluster_id());
        replica.query::<()>(&["CLUSTER", "REPLICATE", &master.cluster_id()]);
        replica.wait_for(&["INFO", "replication"], "master_link_status:up");
        master.wait_for(&["INFO", "replication"], "state=online");
        cluster.iter().for_each(|node| {
            node.wait_for(
                &["CLUSTER", "NODES"],
                &format!("slave {}", master.cluster_id()),
            )
        });
        replica
    }

    fn cluster_node(&self) -> RedisServer {
        self.clone().with("cluster-enabled yes").start()
    }

    fn start_as(&self, role: Role) -> RedisServer {
        let folder = TempDir::new().expect("a folder for Redis");
        // Redis cannot pick a port itself, and another test may take the one that was free a moment
        // ago.
        for _ in 0..10 {
            let port = free_port();
            self.write_files(role, port, &folder);
            if let Some(process) = launch(role, &folder) {
                return RedisServer {
                    process,
                    port,
                    role,
                    setup: self.clone(),
                    folder,
                };
            }
        }
        panic!("redis-server does not start");
    }

    fn write_files(&self, role: Role, port: u16, folder: &TempDir) {
        let write = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).expect("a file for Redis")
        };
        let mut text = format!("bind 127.0.0.1\nport {port}\n");
        if role == Role::Data {
            text += &format!("{} >{LIMITED_PASSWORD}\n", ACL.trim());
            text += "save \"\"\nappendonly yes\nappendfsync no\nrepl-diskless-sync-delay 0\n";
            text.extend(
                self.password
                    .iter()
                    .map(|password| format!("masterauth {password}\n")),
            );
        }
        text.extend(
            self.password
                .iter()
                .map(|password| format!("requirepass {password}\n")),
        );
        if let Some(files) = &self.tls {
            ["ca.pem", "cert.pem", "key.pem"]
                .iter()
                .zip(files)
                .for_each(|(name, pem)| write(name, pem));
            text += &format!(
                "port 0\ntls-port {port}\ntls-auth-clients no\ntls-replication yes\ntls-cluster yes\n"
            );
            text += "tls-ca-cert-file ca.pem\ntls-cert-file cert.pem\ntls-key-file key.pem\n";
        }
        write("redis.conf", &(text + &self.lines.join("\n") + "\n"));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Data,
    Sentinel,
}

/// It keeps what it has acknowledged across [`RedisServer::restart`].
pub struct RedisServer {
    pub process: Process,
    port: u16,
    role: Role,
    setup: RedisSetup,
    folder: TempDir,
}

impl RedisServer {
    pub fn start() -> Self {
        RedisSetup::default().start()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Without the password.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme(), self.port)
    }

    /// `url` with the user of the documented ACL, so that a test shows that the ACL is whole.
    pub fn limited(url: &str) -> String {
        url.replacen("//", &format!("//skillgate:{LIMITED_PASSWORD}@"), 1)
    }

    /// The URL of a cluster, or of the master that sentinels watch. Without the password.
    pub fn url_of(servers: &[Self]) -> String {
        let hosts: Vec<_> = servers
            .iter()
            .map(|server| format!("127.0.0.1:{}", server.port))
            .collect();
        let (kind, name) = if servers[0].role == Role::Sentinel {
            ("sentinel", "/main")
        } else {
            ("cluster", "")
        };
        format!("{}+{kind}://{}{name}", servers[0].scheme(), hosts.join(","))
    }

    /// The file with the authority's certificate, if the server has TLS.
    pub fn ca(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    pub fn cluster_id(&self) -> String {
        self.query(&["CLUSTER", "MYID"])
    }

    /// Kills the server if it runs, and starts it again on the same port and data.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.role, &self.folder).expect("redis-server starts again");
    }

    /// Runs one command, such as `["KEYS", "*"]`.
    pub fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_query(words).expect("a reply from Redis")
    }

    pub fn try_query<T: FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        redis::Cmd::new().arg(words).query(&mut self.connect())
    }

    /// Repeats a command until its reply holds `text`.
    pub fn wait_for(&self, words: &[&str], text: &str) {
        let started = Instant::now();
        loop {
            let reply: String = self.query(words);
            if reply.contains(text) {
                return;
            }
            assert!(
                started.elapsed() < PATIENCE,
                "gave up waiting for `{text}` in {reply}"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn meet(&self, other: &Self) {
        self.exec(
            redis::cmd("CLUSTER")
                .arg("MEET")
                .arg("127.0.0.1")
                .arg(other.port),
        );
    }

    fn exec(&self, command: &redis::Cmd) {
        command
            .exec(&mut self.connect())
            .expect("a reply from Redis");
    }

    fn scheme(&self) -> &str {
        if self.setup.tls.is_some() {
            "rediss"
        } else {
            "redis"
        }
    }

    fn connect(&self) -> redis::Connection {
        let credentials = self
            .setup
            .password
            .as_ref()
            .map(|password| format!(":{password}@"))
            .unwrap_or_default();
        let url = self.url().replace("//", &format!("//{credentials}"));
        let client = match &self.setup.tls {
            Some([ca, ..]) => Client::build_with_tls(
                url,
                TlsCertificates {
                    client_tls: None,
                    root_cert: Some(ca.clone().into()),
                },
            ),
            None => Client::open(url),
        };
        client
            .and_then(|client| client.get_connection())
            .expect("Redis")
    }
}

/// Below the ports that the system hands out, as is a cluster's second port, which is 10,000
/// higher.
pub fn free_port() -> u16 {
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(12_000..22_000))
        .take(100)
        .find(is_free)
        .expect("a free port")
}

fn launch(role: Role, folder: &TempDir) -> Option<Process> {
    let mut command = Command::new("redis-server");
    command
        .arg("redis.conf")
        .args((role == Role::Sentinel).then_some("--sentinel"))
        .current_dir(folder);
    let mut process = Process::spawn(&mut command);
    let ready = if role == Role::Sentinel {
        "+monitor master"
    } else {
        "Ready to accept connections"
    };
    process.wait_for_line(ready).map(|_| process)
}
