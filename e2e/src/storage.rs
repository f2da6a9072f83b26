//! The three places where a store's contract is tried.

use skillgate_store::{Backend, Redis, Sqlite};
use tempfile::TempDir;

use crate::{RedisServer, RedisSetup};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Sqlite,
    Redis,
    /// Of three shards.
    Cluster,
}

/// What a store runs on. It goes when this is dropped.
pub struct Host {
    pub servers: Vec<RedisServer>,
    _folder: TempDir,
}

impl Storage {
    /// `N` processes' views of one new store.
    pub async fn start<const N: usize>(self) -> ([Backend; N], Host) {
        let folder = TempDir::new().expect("a scratch folder");
        let file = folder.path().join("store.db");
        let mut host = Host {
            servers: Vec::new(),
            _folder: folder,
        };
        let mut backends =
            std::array::from_fn(|_| Backend::Sqlite(Sqlite::serve(&file).expect("SQLite")));
        host.servers = match self {
            Self::Sqlite => return (backends, host),
            Self::Redis => vec![RedisServer::start()],
            Self::Cluster => RedisSetup::default().cluster(),
        };
        // One node of the cluster is named, and it tells of the others.
        let url = if self == Self::Cluster {
            RedisServer::url_of(&host.servers[..1])
        } else {
            host.servers[0].url()
        };
        for backend in &mut backends {
            *backend = Backend::Redis(
                Redis::connect(&RedisServer::limited(&url))
                    .await
                    .expect("Redis"),
            );
        }
        (backends, host)
    }
}

/// Makes tests from each `async fn NAME(storage: Storage)`: one on SQLite, one on Redis, and a
/// share of `on_a_cluster`.
#[macro_export]
macro_rules! on_every_storage {
    ($($name:ident),+ $(,)?) => {
        $(mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn on_sqlite() {
                super::$name($crate::Storage::Sqlite).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            async fn on_redis() {
                super::$name($crate::Storage::Redis).await;
            }
        })+

        /// Side by side, since a new cluster idles for two seconds before it serves.
        #[test]
        fn on_a_cluster() {
            std::thread::scope(|scope| {$(
                let case = || tokio::runtime::Runtime::new().unwrap().block_on($name($crate::Storage::Cluster));
                std::thread::Builder::new().name(stringify!($name).to_owned()).spawn_scoped(scope, case).unwrap();
            )+});
        }
    };
}
