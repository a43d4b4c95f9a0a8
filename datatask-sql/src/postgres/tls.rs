//! Decides, as libpq does, which certificates a server may show.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// Each certificate or key is a file's path, or the PEM text itself.
pub(super) struct Tls {
    pub mode: PgSslMode,
    /// May also be `system`.
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Tls {
    /// Sets up sqlx's own TLS, which serves where there is no root file.
    pub fn apply(&self, options: PgConnectOptions) -> PgConnectOptions {
        let mode = match self.mode {
            // Anyone can get a certificate from a public authority, so only the name proves much.
            PgSslMode::VerifyCa => PgSslMode::VerifyFull,
            other => other,
        };
        let mut options = options.ssl_mode(mode).ssl_root_cert_from_pem(Vec::new());
        // sqlx reads these files only if the server offers TLS, and finds PEM text in the variables.
        if let Some(path) = self.certificate.as_ref().filter(|it| !is_pem(it)) {
            options = options.ssl_client_cert(path);
        }
        if let Some(path) = self.key.as_ref().filter(|it| !is_pem(it)) {
            options = options.ssl_client_key(path);
        }
        options
    }

    /// If there is a root file to verify against, a configuration that trusts it alone.
    pub fn with_root_file(&self) -> sqlx::Result<Option<ClientConfig>> {
        use PgSslMode::{Require, VerifyCa, VerifyFull};
        if !matches!(self.mode, Require | VerifyCa | VerifyFull) {
            return Ok(None);
        }
        let client_identity = self.client_identity()?;
        let pem = match (self.roots.as_deref(), default_file("root.crt")) {
            (Some("system"), _) | (None, None) => return Ok(None),
            (Some(roots), _) => read("sslrootcert", roots)?,
            (None, Some(file)) => read("sslrootcert", &file.to_string_lossy())?,
        };
        if let Some(file) = default_file("root.crl") {
            let why = format!(
                "revocation lists are not supported; remove {}",
                file.display()
            );
            return Err(sqlx::Error::Configuration(why.into()));
        }
        #[allow(
            deprecated,
            reason = "sqlx uses ring, and hosts should link one provider"
        )]
        let provider = crypto::ring::default_provider();
        let mut verifier = Verifier {
            listed: certificates("sslrootcert", &pem)?,
            roots: RootCertStore::empty(),
            checks_name: matches!(self.mode, VerifyFull),
            algorithms: provider.signature_verification_algorithms,
        };
        for root in &verifier.listed {
            let added = verifier.roots.add(root.clone());
            added.map_err(|cause| unusable("sslrootcert", &cause))?;
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|cause| sqlx::Error::Tls(cause.into()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = client_identity else {
            return Ok(Some(builder.with_no_client_auth()));
        };
        let key = PrivateKeyDer::from_pem_slice(&key);
        let key = key.map_err(|_| unusable("sslkey", &"it holds no unencrypted key in PEM"))?;
        let config = builder.with_client_auth_cert(certificates("sslcert", &certificate)?, key);
        Ok(Some(config.map_err(|cause| unusable("sslkey", &cause))?))
    }

    fn client_identity(&self) -> sqlx::Result<Option<(Vec<u8>, Vec<u8>)>> {
        match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => {
                Ok(Some((read("sslcert", certificate)?, read("sslkey", key)?)))
            }
            (None, None) => Ok(None),
            _ => Err(unusable("sslcert", &"give sslcert and sslkey together")),
        }
    }
}

/// A file that libpq uses unasked, if it exists.
fn default_file(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(std::env::var_os("APPDATA")?).join("postgresql")
    } else {
        std::env::home_dir()?.join(".postgresql")
    };
    Some(folder.join(name)).filter(|file| file.exists())
}

fn is_pem(source: &str) -> bool {
    source.contains("-----BEGIN")
}

fn read(key: &str, source: &str) -> sqlx::Result<Vec<u8>> {
    if is_pem(source) {
        return Ok(source.into());
    }
    std::fs::read(source).map_err(|cause| unusable(key, &format!("{source}: {cause}")))
}

fn certificates(key: &str, pem: &[u8]) -> sqlx::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(key, &"it holds no certificate in PEM")),
    }
}

fn unusable(key: &str, why: &dyn Display) -> sqlx::Error {
    sqlx::Error::Configuration(format!("cannot use {key}: {why}").into())
}

#[derive(Debug)]
struct Verifier {
    /// The certificates in the root file.
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let (roots, algorithms) = (&self.roots, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            roots,
            intermediates,
            now,
            algorithms,
        ) {
            // A self-signed certificate is often marked as an authority, which rustls objects to
            // once it has checked the dates. libpq accepts one that is in the root file.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.contains(certificate) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
