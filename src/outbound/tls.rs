//! The `[tls]` settings: an extra CA and a client certificate for calls to agents, token endpoints
//! and models.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

use crate::json::{self, Fields, Invalid};

/// The parser's own errors quote the file, which may hold a key.
const DAMAGED: &str = "has a PEM section that is damaged or cut short";
/// A longer value may be an encoded key that was given in place of its path.
const MAX_QUOTED_PATH_BYTES: usize = 150;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TlsSettings {
    ca_file: Option<PathBuf>,
    client_cert_file: Option<PathBuf>,
    client_key_file: Option<PathBuf>,
}

/// The loaded settings. The default trusts the system's CAs, and has no client certificate.
#[derive(Clone, Default)]
pub(crate) struct Tls(Arc<Loaded>);

#[derive(Default)]
struct Loaded {
    /// The default is built on first use, because reading the system's CAs would be most of the time
    /// of a command that needs none.
    config: OnceLock<Arc<ClientConfig>>,
    roots: Vec<CertificateDer<'static>>,
    identity: Option<Arc<CertifiedKey>>,
}

/// The client's key need not be compared, because its certificate holds the public part.
impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        let chains = [self, other].map(|tls| tls.0.identity.as_ref().map(|it| &it.cert));
        self.0.roots == other.0.roots && chains[0] == chains[1]
    }
}

impl Tls {
    pub(super) fn client_config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        if let Some(config) = self.0.config.get() {
            return Ok(Arc::clone(config));
        }
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier::new_with_extra_roots(self.0.roots.clone(), Arc::clone(&provider))?;
        // rustls calls every verifier but its own dangerous. This is the one that reqwest uses.
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.0.identity.clone() {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::clone(self.0.config.get_or_init(|| Arc::new(config))))
    }
}

impl TlsSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        if fields.has("client_key_file") && !fields.has("client_cert_file") {
            fields.reject("client_key_file", "needs client_cert_file beside it");
        }
        let mut path = |name| fields.get::<String>(name).map(PathBuf::from);
        Self {
            ca_file: path("ca_file"),
            client_cert_file: path("client_cert_file"),
            client_key_file: path("client_key_file"),
        }
    }

    /// Reads and checks the files.
    pub(crate) fn load(&self) -> Result<Tls, Invalid> {
        if *self == Self::default() {
            return Ok(Tls::default());
        }
        let mut invalid = Invalid::default();
        let roots = self.ca_file.as_deref();
        let roots = roots.and_then(|path| invalid.part("", read("ca_file", path, roots_in)));
        let identity = self.client_cert_file.as_deref();
        let identity = identity.and_then(|path| invalid.part("", self.identity(path)));
        invalid.or(())?;
        let tls = Tls(Arc::new(Loaded {
            config: OnceLock::new(),
            roots: roots.unwrap_or_default(),
            identity: identity.map(Arc::new),
        }));
        let config = tls.client_config();
        config.map_err(|error| Invalid::field("", format!("cannot be set up: {error}")))?;
        Ok(tls)
    }

    fn identity(&self, cert_file: &Path) -> Result<CertifiedKey, Invalid> {
        let mut chain = read("client_cert_file", cert_file, certificates_in)?;
        let (setting, key_file) = match &self.client_key_file {
            Some(key_file) => ("client_key_file", key_file.as_path()),
            None => ("client_cert_file", cert_file),
        };
        read(setting, key_file, |file| {
            let key = key_in(file)?;
            // The certificates are searched instead of parsed, because rustls cannot parse the
            // version 1 certificates that `openssl x509 -req` makes and that servers accept.
            let public_key = key.public_key();
            let public_key = public_key.ok_or("holds a key without a public part")?;
            let is_own = |cert: &CertificateDer| memmem::find(cert, &public_key).is_some();
            let own = chain.iter().position(is_own);
            let own =
                own.ok_or("holds a key that belongs to no certificate in client_cert_file")?;
            chain[..=own].rotate_right(1);
            Ok(CertifiedKey::new(chain, key))
        })
    }
}

/// Passes a file's content to `parse`. An error names the setting and the file.
fn read<T>(
    setting: &str,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, Invalid> {
    let name = path.to_string_lossy();
    if name.contains("-----BEGIN") {
        let rule = "must be the path of a file, and not its content";
        return Err(Invalid::field(setting, rule));
    }
    std::fs::read(path)
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|file| parse(json::without_bom(&file)))
        .map_err(|cause| match name.len() {
            ..=MAX_QUOTED_PATH_BYTES => format!("is {name:?}, which {cause}"),
            _ => cause,
        })
        .map_err(|message| Invalid::field(setting, message))
}

fn certificates_in(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(file).collect();
    match certificates.map_err(|_| DAMAGED)? {
        none if none.is_empty() => Err("holds no PEM certificate (BEGIN CERTIFICATE); a DER or \
                                        PKCS#12 file must be converted with openssl"
            .into()),
        certificates => Ok(certificates),
    }
}

fn roots_in(file: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let roots = certificates_in(file)?;
    for (number, root) in (1..).zip(&roots) {
        RootCertStore::empty()
            .add(root.clone())
            .map_err(|_| format!("holds something other than X.509 as certificate {number}"))?;
    }
    Ok(roots)
}

fn key_in(file: &[u8]) -> Result<Arc<dyn SigningKey>, String> {
    let markers = ["BEGIN ENCRYPTED PRIVATE KEY", "Proc-Type: 4,ENCRYPTED"];
    let has = |marker: &str| memmem::find(file, marker.as_bytes()).is_some();
    if markers.into_iter().any(has) {
        return Err("holds an encrypted key; remove its passphrase with openssl pkey".into());
    }
    let key = PrivateKeyDer::from_pem_slice(file).map_err(|error| match error {
        pem::Error::NoItemsFound => {
            "holds no PEM private key; set client_key_file to the file that does"
        }
        _ => DAMAGED,
    })?;
    let keys = aws_lc_rs::default_provider().key_provider;
    keys.load_private_key(key).map_err(|_| {
        "holds a key that is not RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519".into()
    })
}
