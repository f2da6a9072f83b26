//! Turns pipes into gRPC streams, and back.

use std::{future::ready, pin::pin};

use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::Status;

pub const CHUNK_BYTES: usize = 64 << 10;

/// It ends at the first error.
pub fn chunks(reader: impl AsyncRead) -> impl Stream<Item = Vec<u8>> {
    let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES);
    chunks.scan((), |(), chunk| {
        ready(chunk.ok().map(|bytes| bytes.to_vec()))
    })
}

/// Returns, and so closes `writer`, when either side ends.
pub async fn pour(
    chunks: impl Stream<Item = Result<Vec<u8>, Status>>,
    mut writer: impl AsyncWrite + Unpin,
) {
    let mut chunks = pin!(chunks);
    while let Some(Ok(chunk)) = chunks.next().await
        && writer.write_all(&chunk).await.is_ok()
    {}
}
