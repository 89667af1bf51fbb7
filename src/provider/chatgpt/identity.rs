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
    let claims = signed_claims(token, expected.keys)?;

    let issuer = text(&claims["iss"]).trim_end_matches('/');
    ensure!(
        issuer == expected.issuer.trim_end_matches('/'),
        "another server issued it"
    );
    let mut audience = list(&claims["aud"]).iter().chain([&claims["aud"]]);
    ensure!(
        audience.any(|client| client == expected.audience),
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

    let subject = claims["sub"].as_str().context("it names nobody")?;
    Ok(Identity {
        subject: subject.to_owned(),
        email: claims["email"].as_str().map(String::from),
    })
}

/// The token's claims, if one of the `keys` has signed them.
fn signed_claims(token: &str, keys: &Value) -> Result<Value> {
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part);
    let (signed, signature) = token.rsplit_once('.').context("it has no signature")?;
    let (header, claims) = signed.split_once('.').context("it has no header")?;

    let header: Value = serde_json::from_slice(&decode(header)?)?;
    ensure!(header["alg"] == "RS256", "it is not signed with RS256");
    let key = list(&keys["keys"])
        .iter()
        .find(|key| key["kid"] == header["kid"])
        .context("its key is not published")?;
    let key = RsaPublicKeyComponents {
        n: decode(text(&key["n"]))?,
        e: decode(text(&key["e"]))?,
    };

    let signature = decode(signature)?;
    let verified = key.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature);
    ensure!(verified.is_ok(), "its signature is wrong");
    Ok(serde_json::from_slice(&decode(claims)?)?)
}
