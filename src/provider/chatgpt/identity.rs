//! Checking an OpenID Connect ID token.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;

use crate::os;
use crate::provider::{list, text};

pub struct Identity {
    pub subject: String,
    pub email: Option<String>,
}

pub struct Expected<'a> {
    /// As a JSON Web Key Set.
    pub keys: &'a Value,
    pub issuer: &'a str,
    pub audience: &'a str,
    pub nonce: &'a str,
}

pub fn verify(token: &str, expected: &Expected) -> Result<Identity> {
    let (signed, signature) = token.rsplit_once('.').context("it has no signature")?;
    let (header, claims) = signed.split_once('.').context("it has no header")?;
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part);
    let header: Value = serde_json::from_slice(&decode(header)?)?;
    ensure!(header["alg"] == "RS256", "it is not signed with RS256");
    let key = list(&expected.keys["keys"])
        .iter()
        .find(|key| key["kid"] == header["kid"])
        .context("its key is not published")?;
    let key = RsaPublicKeyComponents {
        n: decode(text(&key["n"]))?,
        e: decode(text(&key["e"]))?,
    };
    let is_signed = key
        .verify(
            &RSA_PKCS1_2048_8192_SHA256,
            signed.as_bytes(),
            &decode(signature)?,
        )
        .is_ok();
    ensure!(is_signed, "its signature is wrong");
    let claims: Value = serde_json::from_slice(&decode(claims)?)?;
    ensure!(
        text(&claims["iss"]).trim_end_matches('/') == expected.issuer.trim_end_matches('/'),
        "another server issued it"
    );
    ensure!(
        list(&claims["aud"])
            .iter()
            .chain([&claims["aud"]])
            .any(|client| client == expected.audience),
        "it is for another client"
    );
    ensure!(
        claims["nonce"] == expected.nonce,
        "it is of another sign-in"
    );
    ensure!(
        claims["exp"].as_u64() > Some(os::now_ms() / 1000),
        "it has expired; check this machine's clock"
    );
    let subject = claims["sub"]
        .as_str()
        .context("it names nobody")?
        .to_owned();
    Ok(Identity {
        subject,
        email: claims["email"].as_str().map(String::from),
    })
}
