//! Decompresses a reply's body by its `Content-Encoding`, one bounded chunk at a time.
//!
//! The router does not ask for compression, because a server that compresses a stream tends to
//! buffer it. Some gateways compress regardless. tower-http's layer, which reqwest also uses, wraps
//! the same decoders but stops after a body's first gzip member, and can drop the rest unnoticed.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::coop::consume_budget;
use tokio_util::io::StreamReader;

use super::ReadError;
use super::body::ReplyBody;
use super::send_error::root_cause;

/// How much is decompressed before the size limit is checked again.
const CHUNK_BYTES: usize = 16 * 1024;
/// The labels that name an encoding. Servers also put "binary", a charset or a media type in this
/// header, and every client ignores that.
const ENCODINGS: &str = "aes128gcm br bzip2 compress dcb dcz deflate exi gzip lz4 lzma \
                         pack200-gzip snappy xz zstd";

type Decoder = Pin<Box<dyn AsyncRead + Send + Sync>>;

/// A reply's body, without its compression.
pub(super) struct Decompressed {
    /// The body as it was sent, until it ends or a decoder takes it over.
    pub raw: ReplyBody,
    /// Empty if the body is not compressed.
    encoding: String,
    decoder: Option<Decoder>,
}

impl Decompressed {
    pub(super) fn new(headers: &HeaderMap, body: ReplyBody) -> Self {
        Self {
            raw: body,
            encoding: encoding(headers),
            decoder: None,
        }
    }

    /// The most of its output that the decoder keeps, even if the reader discards it.
    pub(super) fn window_bytes(&self) -> usize {
        match &*self.encoding {
            "" => 0,
            "br" => 16 << 20,
            "zstd" => 8 << 20,
            _ => 32 << 10,
        }
    }

    /// How many bytes are certain to follow.
    pub(super) fn min_bytes_left(&self) -> u64 {
        let plain = self.raw.bytes_left().filter(|_| self.encoding.is_empty());
        plain.unwrap_or(0)
    }

    /// Returns the next chunk, which is never empty. After the last one, it always returns `None`.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        match self.raw.chunk().await.map_err(broken)? {
            // The decoder starts at the first byte, since an empty body is valid under any label.
            Some(first) if !self.encoding.is_empty() => self.start_decoder(first)?,
            Some(chunk) => return Ok(Some(chunk)),
            None => {}
        }
        let Some(decoder) = &mut self.decoder else {
            return Ok(None);
        };
        // A few bytes can expand to gigabytes without any I/O, during which no timeout could fire.
        consume_budget().await;
        let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
        let read = decoder.read_buf(&mut chunk).await;
        match read.map_err(io::Error::downcast) {
            Ok(0) => {
                self.decoder = None;
                Ok(None)
            }
            Ok(_) => Ok(Some(chunk.freeze())),
            Err(Ok(error)) => Err(broken(error)),
            Err(Err(error)) => Err(ReadError::Undecodable(format!(
                "its Content-Encoding is {0}, but its body is not valid {0} ({error})",
                self.encoding
            ))),
        }
    }

    fn start_decoder(&mut self, first: Bytes) -> Result<(), ReadError> {
        // "deflate" means the zlib format, but some servers leave out its header.
        let has_zlib_header = first[0] & 0x0f == 8;
        let rest = stream::try_unfold(ReplyBody(self.raw.0.take()), |mut raw| async {
            raw.chunk().await.map(|chunk| chunk.zip(Some(raw)))
        });
        let input = stream::iter([Ok(first)]).chain(rest.map_err(io::Error::other).fuse());
        let input = StreamReader::new(input);
        macro_rules! all_members {
            ($new:path) => {{
                let mut decoder = $new(input);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }};
        }
        let decoder: Decoder = match &*self.encoding {
            "gzip" => all_members!(GzipDecoder::new),
            "deflate" if has_zlib_header => all_members!(ZlibDecoder::new),
            "deflate" => all_members!(DeflateDecoder::new),
            "br" => all_members!(BrotliDecoder::new),
            "zstd" => all_members!(ZstdDecoder::new_for_http),
            other => {
                return Err(ReadError::Undecodable(format!(
                    "its Content-Encoding is {other}, and the router reads only one of gzip, deflate, br and zstd"
                )));
            }
        };
        self.decoder = Some(decoder);
        Ok(())
    }
}

/// Returns the encodings that a reply names, in their usual spelling.
fn encoding(headers: &HeaderMap) -> String {
    let values = headers.get_all(CONTENT_ENCODING).iter();
    let labels = values.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let known = labels.filter_map(|label| {
        let label = label.trim().to_ascii_lowercase();
        let label = label.trim_start_matches("x-");
        ENCODINGS.split(' ').find(|&known| known == label)
    });
    Vec::from_iter(known).join(", ")
}

fn broken(error: hyper::Error) -> ReadError {
    ReadError::Broken(root_cause(&error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(values: &[&'static str]) -> String {
        let headers = values
            .iter()
            .map(|value| (CONTENT_ENCODING, value.parse().unwrap()));
        encoding(&headers.collect())
    }

    #[test]
    fn labels_are_read_in_any_case_and_those_that_name_no_compression_are_ignored() {
        assert_eq!(named(&["identity, X-GZip "]), "gzip");
        assert_eq!(named(&["UTF-8", "br"]), "br");
        for label in ["", "identity", "None", "utf-8", "ISO-8859-1"] {
            assert_eq!(named(&[label]), "", "{label}");
        }
        assert_eq!(named(&["gzip", "br"]), "gzip, br");
    }
}
