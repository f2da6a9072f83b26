//! The three places where a store's contract is tried.

use skillgate_store::{Backend, Memory, Redis};

use crate::{RedisServer, RedisSetup};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Memory,
    Redis,
    /// Of three shards.
    Cluster,
}

impl Storage {
    /// `N` processes' views of one new store, and its servers.
    pub async fn start<const N: usize>(self) -> ([Backend; N], Vec<RedisServer>) {
        let memory = Memory::default();
        let mut backends = std::array::from_fn(|_| Backend::Memory(memory.clone()));
        let servers = match self {
            Self::Memory => return (backends, Vec::new()),
            Self::Redis => vec![RedisServer::start()],
            Self::Cluster => RedisSetup::default().cluster(),
        };
        // One node of the cluster is named, and it tells of the others.
        let url = if self == Self::Cluster {
            RedisServer::url_of(&servers[..1])
        } else {
            servers[0].url()
        };
        for backend in &mut backends {
            *backend = Backend::Redis(Redis::connect(&url).await.expect("Redis"));
        }
        (backends, servers)
    }
}

/// Makes tests from each `async fn NAME(storage: Storage)`: one in memory, one on Redis, and a
/// share of `on_a_cluster`.
#[macro_export]
macro_rules! on_every_storage {
    ($($name:ident),+ $(,)?) => {
        $(mod $name {
            #[tokio::test(flavor = "multi_thread")]
            async fn in_memory() {
                super::$name($crate::Storage::Memory).await;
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
