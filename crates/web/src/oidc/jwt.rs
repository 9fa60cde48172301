//! Signed JSON Web Tokens, and the public keys that check them.
//!
//! The header and the claims are read as strictly as other JSON from outside, with no repeated key.

use base64::prelude::*;
use doorward_gate::{Error, Result};
use doorward_value::{Value, json};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, crypto};

const MAX_BYTES: usize = 16 << 10;

/// A token that is well formed. Nothing that it says is believed yet.
pub(super) struct Jwt<'a> {
    header: Value,
    pub(super) claims: Value,
    algorithm: Algorithm,
    signed: &'a str,
    signature: &'a str,
}

impl<'a> Jwt<'a> {
    pub(super) fn parse(token: &'a str) -> Result<Self> {
        if token.len() > MAX_BYTES {
            return Err(Error::BadToken("it is longer than 16 KiB"));
        }
        let object = |part| json::parse(&decode(part)?).ok().filter(Value::is_object);
        let parts = || {
            let (signed, signature) = token.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some((object(header)?, object(claims)?, signed, signature))
        };
        let (header, claims, signed, signature) =
            parts().ok_or(Error::BadToken("it is not a signed JWT"))?;
        if header.get("crit").is_some() {
            return Err(Error::BadToken("it needs an extension that Doorward does not know"));
        }
        let algorithm = header["alg"].as_str().and_then(asymmetric);
        let algorithm =
            algorithm.ok_or(Error::BadToken("its signature algorithm is not accepted"))?;
        Ok(Self { header, claims, algorithm, signed, signature })
    }

    /// Whether the token names this JSON Web Key as its own.
    pub(super) fn names(&self, key: &Value) -> bool {
        self.header.get("kid").is_some_and(|id| *id == key["kid"])
    }

    /// Whether this JSON Web Key is meant for such signatures, and made this one.
    pub(super) fn is_signed_by(&self, key: &Value) -> bool {
        (self.header.get("kid").is_none() || self.names(key))
            && key.get("use").is_none_or(|purpose| purpose == "sig")
            && key.get("alg").is_none_or(|algorithm| *algorithm == self.header["alg"])
            && public_key(key).is_some_and(|key| {
                key.family() == self.algorithm.family()
                    && crypto::verify(self.signature, self.signed.as_bytes(), &key, self.algorithm)
                        == Ok(true)
            })
    }
}

/// With any other algorithm, whoever can check a token can make one.
fn asymmetric(name: &str) -> Option<Algorithm> {
    // RFC 9864 gives EdDSA on this curve a name of its own.
    let algorithm = if name == "Ed25519" { Algorithm::EdDSA } else { name.parse().ok()? };
    (algorithm.family() != AlgorithmFamily::Hmac).then_some(algorithm)
}

fn public_key(key: &Value) -> Option<DecodingKey> {
    // Some providers pad their numbers, or write the modulus with a sign byte (RFC 7518, 6.3.1.1).
    let part = |name: &str| Some(key[name].as_str()?.trim_end_matches('='));
    match key["kty"].as_str()? {
        "RSA" => {
            let (n, e) = (decode(part("n")?)?, decode(part("e")?)?);
            Some(DecodingKey::from_rsa_raw_components(n.strip_prefix(&[0]).unwrap_or(&n), &e))
        }
        "EC" => DecodingKey::from_ec_components(part("x")?, part("y")?).ok(),
        "OKP" if key["crv"] == "Ed25519" => DecodingKey::from_ed_components(part("x")?).ok(),
        _ => None,
    }
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}
