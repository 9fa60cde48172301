//! Signed JSON Web Tokens, and the public keys that check them.

use aws_lc_rs::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::prelude::*;
use doorward_gate::{Error, Result};
use doorward_policy::json;
use serde_json::Value;

const MAX_BYTES: usize = 16 << 10;

enum Scheme {
    Rsa(&'static RsaParameters),
    /// The curve's name in a key, and the signature on it.
    Curve(&'static str, &'static dyn signature::VerificationAlgorithm),
}

/// Only asymmetric algorithms: with any other, whoever can check a token can make one.
fn scheme(algorithm: &str) -> Option<Scheme> {
    Some(match algorithm {
        "RS256" => Scheme::Rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
        "RS384" => Scheme::Rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
        "RS512" => Scheme::Rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
        "PS256" => Scheme::Rsa(&signature::RSA_PSS_2048_8192_SHA256),
        "PS384" => Scheme::Rsa(&signature::RSA_PSS_2048_8192_SHA384),
        "PS512" => Scheme::Rsa(&signature::RSA_PSS_2048_8192_SHA512),
        "ES256" => Scheme::Curve("P-256", &signature::ECDSA_P256_SHA256_FIXED),
        "ES384" => Scheme::Curve("P-384", &signature::ECDSA_P384_SHA384_FIXED),
        "EdDSA" | "Ed25519" => Scheme::Curve("Ed25519", &signature::ED25519),
        _ => return None,
    })
}

/// A token that is well formed. Nothing that it says is believed yet.
pub(super) struct Jwt<'a> {
    header: Value,
    pub(super) claims: Value,
    scheme: Scheme,
    signed: &'a str,
    signature: Vec<u8>,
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
            Some((object(header)?, object(claims)?, signed, decode(signature)?))
        };
        let (header, claims, signed, signature) =
            parts().ok_or(Error::BadToken("it is not a signed JWT"))?;
        if header.get("crit").is_some() {
            return Err(Error::BadToken("it needs an extension that Doorward does not know"));
        }
        let scheme = header["alg"].as_str().and_then(scheme);
        let scheme = scheme.ok_or(Error::BadToken("its signature algorithm is not accepted"))?;
        Ok(Self { header, claims, scheme, signed, signature })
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
            && self.check_signature(key).is_some()
    }

    fn check_signature(&self, key: &Value) -> Option<()> {
        let part = |name: &str| decode(key[name].as_str()?.trim_end_matches('='));
        let (message, signature) = (self.signed.as_bytes(), &self.signature);
        match (&self.scheme, key["kty"].as_str()?) {
            (Scheme::Rsa(parameters), "RSA") => {
                let (n, e) = (part("n")?, part("e")?);
                // Some providers write the modulus with a sign byte (RFC 7518, section 6.3.1.1).
                let n = n.strip_prefix(&[0]).unwrap_or(&n);
                RsaPublicKeyComponents { n, e: &e }.verify(parameters, message, signature).ok()
            }
            (Scheme::Curve(curve, algorithm), family) if key["crv"] == *curve => {
                let point = match family {
                    "EC" => [vec![4], part("x")?, part("y")?].concat(),
                    "OKP" => part("x")?,
                    _ => return None,
                };
                UnparsedPublicKey::new(*algorithm, point).verify(message, signature).ok()
            }
            _ => None,
        }
    }
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}
