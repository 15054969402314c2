//! Decides which server certificates to trust.

use std::sync::{Arc, OnceLock};
use std::{fmt, str::FromStr};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{CertificateError, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};

use crate::{Error, Kind, Result};

/// With fingerprints or an authority, only those are trusted, even if `insecure` is set.
/// With neither, the system's authorities are.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub insecure: bool,
    pub min_version: MinTls,
    pub authority: Option<Authority>,
    pub fingerprints: Vec<Fingerprint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MinTls {
    #[default]
    V1_2,
    V1_3,
}

impl FromStr for MinTls {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim() {
            // Every supported Proxmox speaks 1.2, and rustls nothing older.
            "1.0" | "1.1" | "1.2" => Ok(Self::V1_2),
            "1.3" => Ok(Self::V1_3),
            _ => Err(Error::invalid(format!("{text:?} is not a TLS version. Use 1.0, 1.1, 1.2 or 1.3."))),
        }
    }
}

/// The SHA-256 of a certificate, as Proxmox shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(certificate_der: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, certificate_der).as_ref());
        Self(bytes)
    }
}

impl FromStr for Fingerprint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // OpenSSL prints `sha256 Fingerprint=AB:...`.
        let digits = text.rsplit('=').next().unwrap_or(text).to_ascii_lowercase();
        let digits = digits.trim().trim_start_matches("sha256:").replace([':', ' ', '-'], "");
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| {
            Error::invalid(format!(
                "{text:?} is not a SHA-256 fingerprint, which is 32 pairs of hex digits. \
                 `pvenode cert info` shows it."
            ))
        })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|byte| format!("{byte:02X}")).join(":"))
    }
}

/// One or more certificates to trust, parsed from PEM.
#[derive(Clone, Debug)]
pub struct Authority {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
}

impl FromStr for Authority {
    type Err = Error;

    fn from_str(pem: &str) -> Result<Self> {
        let lines: Vec<_> = pem.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
        let certificates = CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()).collect::<Result<Vec<_>, _>>();
        let certificates = certificates.unwrap_or_default();
        let mut roots = RootCertStore::empty();
        match roots.add_parsable_certificates(certificates.iter().cloned()) {
            (1.., 0) => Ok(Self { certificates, roots: Arc::new(roots) }),
            _ => Err(Error::invalid(
                "This is not a certificate in PEM form. A cluster's own authority is in \
                 /etc/pve/pve-root-ca.pem on each node.",
            )),
        }
    }
}

impl Tls {
    pub(crate) fn client_config(&self) -> Result<rustls::ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let versions: &[_] = match self.min_version {
            MinTls::V1_2 => rustls::ALL_VERSIONS,
            MinTls::V1_3 => &[&rustls::version::TLS13],
        };
        let verifier = Verifier { tls: self.clone(), provider: provider.clone(), chains: OnceLock::new() };
        Ok(rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|why| Error::new(Kind::Other, why.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth())
    }
}

/// Why a certificate was refused, carried through the handshake's error.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Refused {
    pub reason: String,
    pub fingerprint: Fingerprint,
}

#[derive(Debug)]
struct Verifier {
    tls: Tls,
    provider: Arc<CryptoProvider>,
    /// Built on first use, since loading the system's roots takes tens of milliseconds.
    chains: OnceLock<Result<Arc<dyn ServerCertVerifier>, String>>,
}

impl Verifier {
    fn chain_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, String> {
        let provider = self.provider.clone();
        Ok(match &self.tls.authority {
            Some(authority) => WebPkiServerVerifier::builder_with_provider(authority.roots.clone(), provider)
                .build()
                .map_err(|why| why.to_string())?,
            None => Arc::new(rustls_platform_verifier::Verifier::new(provider).map_err(|why| why.to_string())?),
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Tls { insecure, authority, fingerprints, .. } = &self.tls;
        let fingerprint = Fingerprint::of(leaf);
        let refuse = |reason: String| {
            let refused = OtherError(Arc::new(Refused { reason, fingerprint }));
            rustls::Error::from(CertificateError::Other(refused))
        };
        let given = authority.iter().any(|authority| authority.certificates.contains(leaf));
        if given || fingerprints.contains(&fingerprint) {
            return Ok(ServerCertVerified::assertion());
        }
        if authority.is_none() && !fingerprints.is_empty() {
            return Err(refuse("it does not match the configured fingerprint".into()));
        }
        if authority.is_none() && *insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let chains = self.chains.get_or_init(|| self.chain_verifier()).clone().map_err(refuse)?;
        chains.verify_server_cert(leaf, intermediates, name, ocsp, now).map_err(|why| match why {
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                refuse("no trusted authority has signed it".into())
            }
            why => refuse(why.to_string()),
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
