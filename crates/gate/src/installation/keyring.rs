//! The signing-key file: the log's private keys, and one secret for tags and sealing.

use std::path::{Path, PathBuf};

use aws_lc_rs::{aead, hmac};
use base64::prelude::*;
use doorward_ledger::Signer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;
use crate::{Error, Result};

/// What the file holds. The secret outlives every rotation of the seeds.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyFile {
    secret: Seed,
    pub(crate) seeds: Vec<Seed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Seed(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl Seed {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(crate) fn signer(&self, origin: &str) -> Result<Signer> {
        Signer::log(origin, &self.0)
            .map_err(|error| Error::damaged(format!("the log's origin: {error}")))
    }
}

impl KeyFile {
    /// Makes the file unless it exists, so that nodes which start together end up with one key.
    pub(crate) fn create(path: &Path) -> Result<()> {
        files::create(
            path,
            &Self { secret: Seed::random(), seeds: vec![Seed::random()] }.to_bytes(),
        )
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        let invalid =
            |why: String| Error::Invalid(format!("the signing key {}: {why}", path.display()));
        let text = files::read_text(path).map_err(|error| invalid(error.to_string()))?;
        // The parser's own message could quote the key.
        serde_json::from_str(&text).map_err(|_| invalid("not a key file that Doorward made".into()))
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, &self.to_bytes())
    }

    fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", doorward_value::json!(self)).into_bytes()
    }
}

/// The installation's secret, ready for use.
pub struct Keyring {
    pub(crate) path: PathBuf,
    tagging: hmac::Key,
    sealing: aead::LessSafeKey,
}

/// A value that only a holder of the signing-key file can read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sealed(pub String);

impl Sealed {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl Keyring {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let tagging = hmac::Key::new(hmac::HMAC_SHA256, &KeyFile::read(path)?.secret.0);
        let sealing = aead::UnboundKey::new(
            &aead::CHACHA20_POLY1305,
            hmac::sign(&tagging, b"sealing").as_ref(),
        );
        let sealing = aead::LessSafeKey::new(sealing.expect("a tag is as long as a key"));
        Ok(Self { path: path.to_owned(), tagging, sealing })
    }

    /// A keyed digest of `parts`. `purpose` keeps one use from standing in for another.
    pub fn tag(&self, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.tagging);
        for part in [purpose.as_bytes()].iter().chain(parts) {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        context.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    /// Names a value in the state without revealing it.
    pub(crate) fn fingerprint(&self, purpose: &str, parts: &[&[u8]]) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(&self.tag(purpose, parts)[..18])
    }

    /// `place` is where the result is kept; it opens nowhere else.
    pub fn seal(&self, place: &str, value: &impl Serialize) -> Sealed {
        let nonce: [u8; aead::NONCE_LEN] = rand::random();
        let mut bytes = serde_json::to_vec(value).expect("sealed values have only text keys");
        self.sealing
            .seal_in_place_append_tag(
                aead::Nonce::assume_unique_for_key(nonce),
                aead::Aad::from(place),
                &mut bytes,
            )
            .expect("far below the cipher's limit");
        bytes.extend(nonce);
        Sealed(BASE64_STANDARD.encode(bytes))
    }

    pub fn unseal<T: DeserializeOwned>(&self, place: &str, sealed: &Sealed) -> Result<T> {
        let open = || {
            let mut bytes = BASE64_STANDARD.decode(&sealed.0).ok()?;
            let (text, nonce) = bytes.split_last_chunk_mut()?;
            let nonce = aead::Nonce::assume_unique_for_key(*nonce);
            serde_json::from_slice(
                self.sealing.open_in_place(nonce, aead::Aad::from(place), text).ok()?,
            )
            .ok()
        };
        open().ok_or_else(|| Error::damaged(format!("the sealed value of {place} was altered")))
    }
}
