//! The certificate authorities with which the door ends a client's TLS.
//!
//! Each one's key is derived from the installation's secret and from whom it is for. So it is stored
//! nowhere, and all nodes have the same.

use std::io;
use std::sync::Arc;

use chrono::{Datelike, Days, NaiveDate, Utc};
use doorward_gate::Keyring;
use quick_cache::sync::Cache;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::pki_types::{PrivateKeyDer, PrivateSec1KeyDer};

/// The DER of a P-256 key in SEC 1, before and after its 32 bytes.
const KEY_START: &[u8] = b"\x30\x31\x02\x01\x01\x04\x20";
const KEY_END: &[u8] = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";

pub(super) struct CertificateAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// By the host's name and the day on which its certificate was made.
    servers: Cache<(String, NaiveDate), Arc<ServerConfig>>,
}

impl CertificateAuthority {
    pub(super) fn derive(keyring: &Keyring, holder: &str) -> Self {
        let derive = |attempt: u8| {
            let tag = |purpose| keyring.tag(purpose, &[holder.as_bytes(), &[attempt]]);
            let key = PrivateSec1KeyDer::from(
                [KEY_START, &tag("certificate authority"), KEY_END].concat(),
            );
            let key = KeyPair::from_der_and_sign_algo(&key.into(), &PKCS_ECDSA_P256_SHA256).ok()?;
            let mut params = CertificateParams::default();
            params.distinguished_name =
                named(&format!("Doorward {}", hex::encode(&tag("authority's name")[..6])));
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            (params.not_before, params.not_after) =
                (date_time_ymd(2020, 1, 1), date_time_ymd(2100, 1, 1));
            CertifiedIssuer::self_signed(params, key).ok()
        };
        // One tag in four billion is too large to be a key.
        let issuer = (0..=u8::MAX).find_map(derive).expect("some tag is a key");
        Self { issuer, servers: Cache::new(256) }
    }

    pub(super) fn certificate(&self) -> String {
        self.issuer.pem()
    }

    /// The TLS of a server that bears `name`, which may be an address.
    pub(super) fn server(&self, name: &str) -> io::Result<Arc<ServerConfig>> {
        let today = Utc::now().date_naive();
        self.servers.get_or_insert_with(&(name.to_owned(), today), || {
            let mut params = CertificateParams::new([name.to_owned()]).map_err(io::Error::other)?;
            let day = |it: NaiveDate| date_time_ymd(it.year(), it.month() as u8, it.day() as u8);
            (params.not_before, params.not_after) =
                (day(today - Days::new(2)), day(today + Days::new(30)));
            params.distinguished_name = named("Doorward HTTP door");
            // Python verifies strictly, and asks for all of these.
            params.is_ca = IsCa::ExplicitNoCa;
            params.use_authority_key_identifier_extension = true;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            let key = KeyPair::generate().map_err(io::Error::other)?;
            let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
            let (chain, key) =
                (vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
            let mut config = ServerConfig::builder_with_provider(doorward_store::tls_provider())
                .with_safe_default_protocol_versions()
                .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
                .map_err(io::Error::other)?;
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            Ok(Arc::new(config))
        })
    }
}

fn named(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    subject
}
