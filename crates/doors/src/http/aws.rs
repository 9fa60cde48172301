//! AWS's Signature Version 4. The SDK's signer would bring much of the SDK with it.

use std::collections::BTreeMap;

use aws_lc_rs::{digest, hmac};
use axum::extract::Request;
use axum::http::HeaderValue;
use chrono::{DateTime, Utc};
use doorward_web::Problem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const CONTENT_HASH: &str = "x-amz-content-sha256";
pub(super) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) struct Signing<'a> {
    pub(super) id: &'a str,
    pub(super) secret: &'a str,
    pub(super) region: &'a str,
    pub(super) service: &'a str,
}

impl Signing<'_> {
    /// Dates the request, and gives its `Authorization`. `body` is absent if it streams.
    pub(super) fn sign(
        &self,
        request: &mut Request,
        body: Option<&[u8]>,
        now: DateTime<Utc>,
    ) -> Result<String, Problem> {
        let is_s3 = self.service == "s3";
        let stated = request.headers().get(CONTENT_HASH).and_then(|it| it.to_str().ok());
        let content_hash = match (stated, body) {
            (Some(stated), _) if stated.starts_with("STREAMING-AWS4") => {
                return Err(Problem::invalid(
                    "the door cannot sign each chunk again; send the payload unsigned",
                ));
            }
            (Some(stated), _) => stated.to_owned(),
            (None, Some(body)) => sha256(body),
            (None, None) => "UNSIGNED-PAYLOAD".to_owned(),
        };
        let time = now.format("%Y%m%dT%H%M%SZ").to_string();
        let header = |text: &str| HeaderValue::from_str(text).expect("it is ASCII");
        request.headers_mut().insert("x-amz-date", header(&time));
        if is_s3 || body.is_none() {
            request.headers_mut().insert(CONTENT_HASH, header(&content_hash));
        }

        let host = request.uri().authority().map_or("", |it| it.as_str());
        let mut signed = BTreeMap::from([("host", vec![host.to_owned()])]);
        for (name, value) in request.headers() {
            if name.as_str().starts_with("x-amz") || name == "content-type" || name == "content-md5"
            {
                let value = String::from_utf8_lossy(value.as_bytes());
                let words: Vec<_> = value.split_ascii_whitespace().collect();
                signed.entry(name.as_str()).or_default().push(words.join(" "));
            }
        }
        let names = signed.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String =
            signed.iter().map(|(name, values)| format!("{name}:{}\n", values.join(","))).collect();
        // Every service but S3 has the path encoded a second time.
        let segments = request.uri().path().split('/');
        let segments = segments.map(|it| if is_s3 { respelt(it) } else { encoded(it.as_bytes()) });
        let pairs =
            request.uri().query().unwrap_or_default().split('&').filter(|it| !it.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let mut pairs: Vec<_> = pairs
            .map(|(name, value)| [name, value].map(|it| respelt(&it.replace('+', " "))))
            .collect();
        pairs.sort();
        let canonical = [
            request.method().as_str(),
            &segments.collect::<Vec<_>>().join("/"),
            &pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&"),
            &lines,
            &names,
            &content_hash,
        ]
        .join("\n");

        let scope = [&time[..8], self.region, self.service, "aws4_request"];
        let text = [ALGORITHM, &time, &scope.join("/"), &sha256(canonical.as_bytes())].join("\n");
        let signature = scope.into_iter().chain([text.as_str()]).fold(
            format!("AWS4{}", self.secret).into_bytes(),
            |key, part| {
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes())
                    .as_ref()
                    .to_vec()
            },
        );
        Ok(format!(
            "{ALGORITHM} Credential={}/{}, SignedHeaders={names}, Signature={}",
            self.id,
            scope.join("/"),
            hex::encode(signature)
        ))
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

fn encoded(bytes: &[u8]) -> String {
    percent_encode(bytes, RESERVED).to_string()
}

fn respelt(text: &str) -> String {
    encoded(&percent_decode_str(text).collect::<Vec<_>>())
}
