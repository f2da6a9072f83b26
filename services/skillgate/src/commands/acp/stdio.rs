//! ACP's stdio transport: one message a line. The SDK's own has no limit on a line's length.

use std::{future::ready, io};

use agent_client_protocol::{Error as RpcError, TransportFrame};
use futures::{Sink, Stream, StreamExt};
use skillgate_gateway::MAX_FRAME_BYTES;
use tokio_util::{
    bytes::BytesMut,
    codec::{Decoder, FramedRead, FramedWrite, LinesCodec, LinesCodecError},
};

pub fn incoming() -> impl Stream<Item = TransportFrame> {
    let lines = FramedRead::new(
        tokio::io::stdin(),
        Lines(LinesCodec::new_with_max_length(MAX_FRAME_BYTES)),
    );
    lines.filter_map(|line| ready(line.ok().and_then(frame)))
}

pub fn outgoing() -> impl Sink<String> {
    FramedWrite::new(tokio::io::stdout(), LinesCodec::new())
}

/// `None` for a blank line.
fn frame(line: Line) -> Option<TransportFrame> {
    let error = match line {
        Ok(text) => {
            let text = text.trim_start_matches('\u{feff}').trim();
            return (!text.is_empty()).then(|| TransportFrame::parse_json(text));
        }
        Err(LinesCodecError::MaxLineLengthExceeded) => RpcError::invalid_request().data(format!(
            "the message is over the limit of {} MiB",
            MAX_FRAME_BYTES >> 20
        )),
        Err(LinesCodecError::Io(_)) => RpcError::parse_error().data("the message is not UTF-8"),
    };
    Some(TransportFrame::Malformed {
        raw: String::new(),
        error,
    })
}

type Line = Result<String, LinesCodecError>;

/// Yields a bad line as an item, since an error would end the stream.
struct Lines(LinesCodec);

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.0.decode(bytes).transpose())
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Line>> {
        Ok(self.0.decode_eof(bytes).transpose())
    }
}
