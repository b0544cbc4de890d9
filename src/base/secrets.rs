//! Keeps secrets out of messages. Servers repeat keys, tokens and whole requests in their errors.

use std::collections::HashMap;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

/// What the names of options that hold a secret contain.
const SENSITIVE: &[&str] = &["key", "secret", "token", "password", "sas", "auth", "cookie"];

/// Hiding shorter text would garble messages, and no real secret is that short.
const SHORTEST: usize = 8;

/// Vended credentials keep changing, so the oldest are forgotten.
const MOST: usize = 4096;

/// An error is printed far from the call that had the credentials, so they are kept by process.
static KNOWN: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());

/// Has [`hidden`] hide the secrets among `options` from now on.
pub(crate) fn remember(options: &HashMap<String, String>) {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    for (name, value) in options {
        let name = name.to_ascii_lowercase();
        let secret = if SENSITIVE.iter().any(|word| name.contains(word)) {
            // The first word of "Bearer abc" is no secret, and a server may repeat the rest alone.
            value.split_whitespace().last()
        } else {
            let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
            login.map(|(login, _)| login)
        };
        if let Some(secret) = secret.filter(|secret| secret.len() >= SHORTEST)
            && !known.iter().rev().any(|known| known == secret)
        {
            if known.len() == MOST {
                known.pop_front();
            }
            known.push_back(secret.to_string());
        }
    }
}

/// `message` without known secrets, and with each S3 error cut down to its code and message.
pub(crate) fn hidden(message: &str) -> String {
    let mut message = without_details(message);
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut shown: Vec<_> = known.iter().filter(|secret| message.contains(*secret)).collect();
    // One secret may be the start of another.
    shown.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in shown {
        message = message.replace(secret, "***");
    }
    message
}

/// The details hold the signed request, with credentials that may never have passed through us.
fn without_details(message: &str) -> String {
    let Some((before, rest)) = message.split_once("<Error>") else { return message.to_string() };
    let (body, after) = rest.split_once("</Error>").unwrap_or((rest, ""));
    let element = |name: &str| {
        Some(body.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
    };
    let kept: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
    let before = before.rsplit_once("<?xml").map_or(before, |(before, _)| before);
    format!("{before}{}{}", kept.join(": "), without_details(after))
}
