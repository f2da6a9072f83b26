//! The format of a backup: see `BackupFrame`.

use std::io::{ErrorKind, Read, Write};

use prost::Message;
use sha2::{Digest, Sha256};
use skillgate_proto::stored::{BackupFrame, backup_frame::Frame};

use crate::archive::Failure;

const FIRST_LINE: &[u8; 19] = b"skillgate backup 1\n";
const MAX_FRAME_BYTES: u32 = 512 << 20;

pub struct Writer<W> {
    output: W,
    digest: Sha256,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> Result<Self, Failure> {
        output.write_all(FIRST_LINE)?;
        Ok(Self {
            output,
            digest: Sha256::new(),
        })
    }

    pub fn add(&mut self, frame: Frame) -> Result<(), Failure> {
        let bytes = BackupFrame { frame: Some(frame) }.encode_to_vec();
        let length = u32::try_from(bytes.len())
            .ok()
            .filter(|it| *it <= MAX_FRAME_BYTES);
        self.output
            .write_all(&length.ok_or("a key is too large to back up")?.to_be_bytes())?;
        self.digest.update(&bytes);
        Ok(self.output.write_all(&bytes)?)
    }

    pub fn finish(mut self) -> Result<(), Failure> {
        self.add(Frame::Digest(self.digest.clone().finalize().to_vec()))?;
        Ok(self.output.flush()?)
    }
}

pub struct Reader<R> {
    input: R,
    digest: Sha256,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R) -> Result<Self, Failure> {
        let mut first = [0; FIRST_LINE.len()];
        match input.read_exact(&mut first).is_ok() && first == *FIRST_LINE {
            true => Ok(Self { input, digest: Sha256::new() }),
            false => Err("the input is not a file that this release's `skillgate backup` wrote. If it was written \
                through a terminal, back up again without one, as with `docker compose exec -T`".into()),
        }
    }

    /// `None` once the end has shown that all was read as it was written.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, Failure> {
        let damaged = "the backup is damaged or cut short";
        let mut length = [0; 4];
        match self.input.read_exact(&mut length) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(damaged.into()),
            outcome => outcome?,
        }
        let (length, mut bytes) = (u32::from_be_bytes(length), Vec::new());
        (&mut self.input)
            .take(length.min(MAX_FRAME_BYTES).into())
            .read_to_end(&mut bytes)?;
        let whole = Some(bytes.as_slice()).filter(|it| it.len() as u64 == u64::from(length));
        match whole
            .and_then(|it| BackupFrame::decode(it).ok()?.frame)
            .ok_or(damaged)?
        {
            Frame::Digest(digest) if digest == *self.digest.clone().finalize() => Ok(None),
            Frame::Digest(_) => Err(damaged.into()),
            frame => {
                self.digest.update(&bytes);
                Ok(Some(frame))
            }
        }
    }
}
