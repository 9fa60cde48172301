//! A PostgreSQL URL, and the TLS that it asks for.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use crate::{Error, Result};

/// How to reach a PostgreSQL database.
#[derive(Clone)]
pub struct PostgresAddress {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl PostgresAddress {
    pub(crate) fn is_opened_by(&self, text: &str) -> bool {
        let password = self.config.get_password().filter(|password| !password.is_empty());
        let is_password = |given: Option<&[u8]>| password.is_some() && given == password;
        is_password(Some(text.as_bytes()))
            || text.parse().is_ok_and(|other: Self| {
                other.to_string() == self.to_string() || is_password(other.config.get_password())
            })
    }
}

impl FromStr for PostgresAddress {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::Url("it must start with postgres://".into()));
        }
        // Otherwise the rest of a password would be taken for the host, and shown as that.
        if url.matches('@').count() > 1 {
            return Err(Error::Url("write each `@` but the one before the host as %40".into()));
        }
        let (credentials, place) = url.split_at(url.find('@').unwrap_or(0));
        // The driver knows neither `verify-full` nor `sslrootcert`, so these two are taken out first.
        let (base, query) = place.split_once('?').unwrap_or((place, ""));
        let option = |name| {
            form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|it| it.1)
        };
        let ours = |pair: &&str| {
            pair.is_empty() || pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=")
        };
        let rest: Vec<&str> = query.split('&').filter(|pair| !ours(pair)).collect();
        let mut config: Config =
            format!("{credentials}{base}?{}", rest.join("&")).parse().map_err(invalid)?;

        let roots = option("sslrootcert");
        let local = roots.is_none() && config.get_hosts().iter().all(is_local);
        let (mode, verify) = match option("sslmode").as_deref() {
            None if local => (SslMode::Disable, false),
            None | Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, roots.is_some()),
            Some("allow" | "prefer") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(other) => return Err(Error::Url(format!("unknown sslmode `{other}`"))),
        };
        config.ssl_mode(mode).application_name("doorward");
        Ok(Self { config, tls: MakeRustlsConnect::new(tls(verify, roots.as_deref())?) })
    }
}

impl fmt::Display for PostgresAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            #[cfg(unix)]
            Some(Host::Unix(path)) => path.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, "postgres://{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn invalid(error: impl std::error::Error) -> Error {
    Error::Url(super::describe(&error))
}

fn tls(verify: bool, roots: Option<&str>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(crate::tls_provider())
        .with_safe_default_protocol_versions()
        .map_err(invalid)?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder = match roots {
        _ if !verify => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
        None | Some("system") => builder.with_platform_verifier().map_err(invalid)?,
        Some(path) => {
            let unreadable = |error| Error::Url(format!("sslrootcert {path}: {error}"));
            let mut store = RootCertStore::empty();
            for certificate in CertificateDer::pem_file_iter(path).map_err(unreadable)? {
                store.add(certificate.map_err(unreadable)?).map_err(invalid)?;
            }
            builder.with_root_certificates(store)
        }
    };
    Ok(builder.with_no_client_auth())
}

/// What `sslmode=require` means to libpq: encryption, without asking who the server is.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_shown() {
        let shown = |password: &str| {
            let url = format!("postgres://app:{password}@localhost/db?sslmode=disable");
            url.parse::<PostgresAddress>()
                .map_or_else(|error| error.to_string(), |it| it.to_string())
        };
        assert_eq!(shown("a?sslmode=b&&c"), "postgres://localhost:5432/db");
        assert!(shown("a@secret").ends_with("as %40"));
    }
}
