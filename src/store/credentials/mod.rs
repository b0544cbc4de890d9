//! Which storage options go to which place.
//!
//! Endpoints and keys come from the caller and from the caller's catalog. A manifest names only
//! places, so it has no say in where credentials are sent.

mod keyring;

use std::collections::HashMap;

use object_store::aws::AmazonS3ConfigKey;

pub(crate) use keyring::Keyring;

use crate::Context;
use crate::base::location::Location;
use crate::base::secrets;

pub(crate) type Options = HashMap<String, String>;

const KEY_ID: &str = "aws_access_key_id";
const SESSION_TOKEN: &str = "aws_session_token";
const ENDPOINT: &str = "aws_endpoint";
const S3_ENDPOINT: &str = "aws_endpoint_url_s3";

/// Options that only make sense together, so that giving the first replaces the others.
const SETS: &[&[&str]] = &[
    &[KEY_ID, "aws_secret_access_key", SESSION_TOKEN, "aws_skip_signature"],
    &[ENDPOINT, S3_ENDPOINT],
];

impl Context {
    /// This context with `options` in place of the storage options that mean the same. Keys are
    /// replaced as a set, so that a session token does not outlive its key.
    pub fn with_storage_options(mut self, options: HashMap<String, String>) -> Self {
        overlay(&mut self.storage_options, options);
        self
    }
}

/// Puts `top` over `options`, whichever of an option's spellings each uses.
fn overlay(options: &mut Options, top: Options) {
    let given: Vec<_> = top.keys().map(|key| meaning(key)).collect();
    options.retain(|key, _| {
        let (store, key) = meaning(key);
        let is_given = |name: &str| given.iter().any(|it| it.0 == store && it.1 == name);
        !is_given(&key) && !SETS.iter().any(|set| set.contains(&&*key) && is_given(set[0]))
    });
    options.extend(top);
}

/// The options for `location`: the caller's that apply there, with `vended` over them.
pub(crate) fn options_at(location: &Location, given: &Options, vended: &Options) -> Options {
    let Location::Remote(url) = location else { return scoped(given, "") };
    let mut options = scoped(given, &format!("{}://{}", url.scheme(), url.authority()));
    // Such a URL names its own host, which would let a manifest choose who gets the keys.
    if options.is_empty() && url.scheme() != "abfss" {
        options = scoped(given, "");
    }
    overlay(&mut options, vended.clone());
    secrets::remember(&options);
    if url.scheme() != "s3" {
        return options;
    }
    let mut options: Options = options.into_iter().map(|(k, v)| (meaning(&k).1, v)).collect();
    // Otherwise AWS_ENDPOINT_URL_S3 would send these keys to another endpoint than their own.
    if let Some(endpoint) = options.get(ENDPOINT).cloned() {
        options.entry(S3_ENDPOINT.to_string()).or_insert(endpoint);
    }
    options
}

/// What `vended` says of how a store is reached, without its keys and their expiry.
fn without_keys(vended: &Options) -> Options {
    let is_key = |name: &str| SETS[0].contains(&name) || name == "expires_at_millis";
    let kept = vended.iter().filter(|(name, _)| !is_key(&meaning(name).1));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn scoped(options: &Options, store: &str) -> Options {
    let own = options.iter().filter(|(key, _)| split(key).0 == store);
    own.map(|(key, value)| (split(key).1.to_string(), value.clone())).collect()
}

/// The store that a key is meant for, or nothing, and the option.
fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// Like [`split`], with the option in the spelling that all of its aliases share.
fn meaning(key: &str) -> (String, String) {
    let (store, option) = split(key);
    let known = option.to_ascii_lowercase().parse::<AmazonS3ConfigKey>();
    (store.to_string(), known.as_ref().map_or(option, AsRef::as_ref).to_string())
}

/// Fails for an option that is meant for a part of a store, which would never apply.
pub(crate) fn check_scopes(options: &Options) -> crate::Result<()> {
    let is_store = |store: &str| store.split_once("://").is_some_and(|it| !it.1.contains('/'));
    match options.keys().find(|key| key.contains('/') && !is_store(split(key).0)) {
        Some(key) => Err(crate::Error::invalid(
            format!("the storage option '{}'", crate::base::location::redact(key)),
            "is not for one whole bucket",
            "write it as 's3://bucket/option'",
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(pairs: &[(&str, &str)]) -> Options {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn vended_keys_replace_the_callers_as_a_set() {
        let given = options(&[("ACCESS_KEY_ID", "a"), ("token", "t"), ("region", "r")]);
        let place = Location::parse("s3://b/g").unwrap();
        let merged = options_at(&place, &given, &options(&[(KEY_ID, "v")]));
        assert_eq!(merged, options(&[(KEY_ID, "v"), ("aws_region", "r")]));
    }

    #[test]
    fn a_url_that_names_its_host_gets_only_its_own_options() {
        let given = options(&[("token", "t"), ("abfss://c@ours.example/token", "o")]);
        let at = |uri| options_at(&Location::parse(uri).unwrap(), &given, &Options::new());
        assert_eq!(at("abfss://c@ours.example/x"), options(&[("token", "o")]));
        assert_eq!(at("abfss://c@other.example/x"), Options::new());
    }
}
