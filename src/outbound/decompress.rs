//! Decompresses a reply's body by its `Content-Encoding`, one bounded chunk at a time.
//!
//! The router does not ask for compression, because a server that compresses a stream tends to
//! buffer it. Some gateways compress regardless. reqwest's own decoders are of no use here: direct
//! calls do not go through reqwest.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread::{
    BrotliDecoder, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reqwest::Body;
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::coop::consume_budget;
use tokio_util::io::StreamReader;

use super::{ReadError, describe};

/// How much is decompressed before the size limit is checked again.
const CHUNK_BYTES: usize = 16 * 1024;
/// Encodings that change the body, and that the router cannot undo.
const UNSUPPORTED: [&str; 13] = [
    "aes128gcm",
    "bzip2",
    "compress",
    "dcb",
    "dcz",
    "exi",
    "lz4",
    "lzma",
    "pack200-gzip",
    "snappy",
    "x-bzip2",
    "x-compress",
    "xz",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// Returns `None` for a body that is not compressed.
    fn of(headers: &HeaderMap) -> Result<Option<Self>, ReadError> {
        let values = headers.get_all(CONTENT_ENCODING).iter();
        let labels = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        let mut codings = labels.filter_map(Self::from_label);
        let cause = match (codings.next(), codings.next()) {
            (None, _) => return Ok(None),
            (Some(Ok(coding)), None) => return Ok(Some(coding)),
            (Some(Err(label)), None) => format!("is {label}"),
            (Some(_), Some(_)) => "lists several encodings".into(),
        };
        Err(ReadError::Undecodable(format!(
            "its Content-Encoding {cause}, and the router reads only one of gzip, deflate, br and zstd"
        )))
    }

    /// Returns `None` for a label that names no encoding. Servers also put "binary", a charset or a
    /// media type in this header, and every client ignores that.
    fn from_label(label: &[u8]) -> Option<Result<Self, &'static str>> {
        match &*label.trim_ascii().to_ascii_lowercase() {
            b"gzip" | b"x-gzip" => Some(Ok(Self::Gzip)),
            b"deflate" => Some(Ok(Self::Deflate)),
            b"br" => Some(Ok(Self::Brotli)),
            b"zstd" => Some(Ok(Self::Zstd)),
            other => UNSUPPORTED
                .into_iter()
                .find(|it| it.as_bytes() == other)
                .map(Err),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Deflate => "deflate",
            Self::Brotli => "br",
            Self::Zstd => "zstd",
        }
    }
}

/// A reply's body, without its compression.
pub(super) struct Decompressed(State);

enum State {
    Plain(Body),
    /// The decoder starts at the first byte, since an empty body is valid under any label.
    Unstarted(Body, Result<Coding, ReadError>),
    Decoding(Box<Decoder>),
}

impl Decompressed {
    pub(super) fn new(headers: &HeaderMap, body: Body) -> Self {
        Self(match Coding::of(headers).transpose() {
            None => State::Plain(body),
            Some(coding) => State::Unstarted(body, coding),
        })
    }

    /// How many bytes are certain to follow.
    pub(super) fn min_bytes_left(&self) -> u64 {
        match &self.0 {
            State::Plain(body) => body.size_hint().lower(),
            _ => 0,
        }
    }

    /// Returns the next chunk, which is never empty.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        loop {
            match &mut self.0 {
                State::Plain(body) => return next_chunk(body).await,
                State::Decoding(decoder) => return decoder.chunk().await,
                State::Unstarted(body, coding) => {
                    let Some(first) = next_chunk(body).await? else {
                        return Ok(None);
                    };
                    let rest = std::mem::take(body);
                    let decoder = Decoder::new(coding.clone()?, first, rest);
                    self.0 = State::Decoding(Box::new(decoder));
                }
            }
        }
    }
}

struct Decoder {
    coding: Coding,
    reader: Pin<Box<dyn AsyncRead + Send + Sync>>,
}

impl Decoder {
    fn new(coding: Coding, first: Bytes, rest: Body) -> Self {
        let first_byte = first.first().copied().unwrap_or_default();
        let rest = rest.into_data_stream().map_err(io::Error::other);
        let input = StreamReader::new(stream::iter([Ok(first)]).chain(rest));
        // A body may consist of several compressed members, and stopping after the first would
        // lose the rest without an error.
        macro_rules! to_the_end {
            ($decoder:expr) => {{
                let mut decoder = $decoder;
                decoder.multiple_members(true);
                Box::pin(decoder)
            }};
        }
        let reader: Pin<Box<dyn AsyncRead + Send + Sync>> = match coding {
            Coding::Gzip => to_the_end!(GzipDecoder::new(input)),
            // "deflate" means the zlib format, but some servers leave out its header.
            Coding::Deflate if first_byte & 0x0f == 8 => to_the_end!(ZlibDecoder::new(input)),
            Coding::Deflate => to_the_end!(DeflateDecoder::new(input)),
            Coding::Brotli => to_the_end!(BrotliDecoder::new(input)),
            Coding::Zstd => to_the_end!(ZstdDecoder::new_for_http(input)),
        };
        Self { coding, reader }
    }

    async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        // A few bytes can expand to gigabytes without any I/O, during which no timeout could fire.
        consume_budget().await;
        let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
        match self.reader.read_buf(&mut chunk).await {
            Ok(0) => Ok(None),
            Ok(_) => Ok(Some(chunk.freeze())),
            Err(error) => Err(match error.downcast::<reqwest::Error>() {
                Ok(error) => ReadError::Broken(describe(error)),
                Err(error) => ReadError::Undecodable(format!(
                    "its Content-Encoding is {0}, but its body is not valid {0} ({error})",
                    self.coding.label()
                )),
            }),
        }
    }
}

/// Returns the next data frame that is not empty, skipping trailers.
async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, ReadError> {
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| ReadError::Broken(describe(error)))?;
        if let Ok(chunk) = frame.into_data()
            && !chunk.is_empty()
        {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coding(values: &[&'static str]) -> Result<Option<Coding>, String> {
        let headers = values
            .iter()
            .map(|value| (CONTENT_ENCODING, value.parse().unwrap()));
        Coding::of(&headers.collect()).map_err(|error| error.to_string())
    }

    #[test]
    fn labels_are_read_in_any_case_and_those_that_name_no_compression_are_ignored() {
        assert_eq!(coding(&["identity, X-GZip "]), Ok(Some(Coding::Gzip)));
        assert_eq!(coding(&["UTF-8", "br"]), Ok(Some(Coding::Brotli)));
        for label in ["", "identity", "None", "utf-8", "ISO-8859-1"] {
            assert_eq!(coding(&[label]), Ok(None), "{label}");
        }
        assert!(coding(&["gzip", "br"]).unwrap_err().contains("several"));
    }
}
