//! The cryptography and the root certificates of the TLS clients in the process.

use sqlx::error::BoxDynError;

/// Makes `ring` the provider, unless the program that embeds us has chosen one.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds minutes sooner than aws-lc")]
pub(crate) fn install_provider() {
    let _already_chosen = rustls::crypto::ring::default_provider().install_default();
}

/// The system's root certificates, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, as PEM for sqlx.
pub(crate) fn load_system_roots() -> Result<Vec<u8>, BoxDynError> {
    let mut loaded = rustls_native_certs::load_native_certs();
    if loaded.certs.is_empty()
        && let Some(cause) = loaded.errors.pop()
    {
        return Err(format!("cannot load the root certificates: {cause}").into());
    }
    // sqlx rejects the whole bundle if one certificate cannot be a trust anchor, and system stores hold such ones.
    let anchors = loaded.certs.iter().filter(|&root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
    let blocks = anchors.map(|root| {
        let base64 = base64_simd::STANDARD.encode_to_string(root);
        format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n")
    });
    Ok(blocks.collect::<String>().into_bytes())
}
