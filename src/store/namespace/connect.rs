//! From a context and the environment to a client of `lance-namespace`.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use lance_namespace::LanceNamespace;
use lance_namespace_impls::ConnectBuilder;

use crate::base::location::{Location, redact};
use crate::base::options::Value;
use crate::base::secrets;
use crate::store::credentials::{self, Options};
use crate::store::storage::guarded;
use crate::{Context, Error, Result, ResultExt};

const VARIABLE: &str = "LANCE_GROUP_NAMESPACE";
const OPTIONS_VARIABLE: &str = "LANCE_GROUP_NAMESPACE_OPTIONS";

const TIMEOUT: Duration = Duration::from_secs(30);

const TLS_FILES: &[&str] = &["tls.cert_file", "tls.key_file", "tls.ssl_ca_cert"];
const OTHER_OPTIONS: &[&str] = &["header.<name>", "timeout", "delimiter", "tls.assert_hostname"];

pub(super) struct Connection {
    pub client: Arc<dyn LanceNamespace>,
    pub root: Location,
    /// How long a REST catalog has for an answer. A directory has none: its store has its own.
    pub timeout: Option<Duration>,
}

/// The namespace that is in force, as it was written.
pub(super) fn configured(context: &Context) -> Option<String> {
    let given = |text: String| Some(text.trim().to_string()).filter(|text| !text.is_empty());
    context.namespace.clone().and_then(given).or_else(|| given(std::env::var(VARIABLE).ok()?))
}

pub(super) fn is_rest(namespace: &str) -> bool {
    let scheme = namespace.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

pub(super) async fn connect(namespace: &str, context: &Context) -> Result<Connection> {
    if is_rest(namespace) && redact(namespace) != namespace {
        return Err(Error::invalid(
            format!("the namespace '{}'", redact(namespace)),
            "carries credentials or a query",
            "put them in the namespace option 'header.Authorization'",
        ));
    }
    let root = Location::parse(namespace)?;
    context.access.check_location(&root)?;
    let (builder, timeout) = if is_rest(namespace) {
        let (options, timeout) = rest_options(namespace, context)?;
        let uri = root.to_string().trim_end_matches('/').to_string();
        (ConnectBuilder::new("rest").properties(options).property("uri", uri), Some(timeout))
    } else {
        (directory(&root, context)?, None)
    };
    let client = guarded(builder.connect().boxed()).await;
    let client = client.context(|| format!("opening the namespace '{root}'"))?;
    Ok(Connection { client, root, timeout })
}

fn directory(root: &Location, context: &Context) -> Result<ConnectBuilder> {
    context.access.check_location(&root.join("__manifest"))?;
    credentials::check_scopes(&context.storage_options)?;
    let options = credentials::options_at(root, &context.storage_options, &Options::new());
    let options = options.into_iter().map(|(key, value)| (format!("storage.{key}"), value));
    Ok(ConnectBuilder::new("dir")
        .properties(options.collect())
        .property("root", root.to_string())
        // Without this, a name of one part is looked for among the root's folders alone.
        .property("dir_listing_to_manifest_migration_enabled", "true"))
}

fn rest_options(namespace: &str, context: &Context) -> Result<(Options, Duration)> {
    let mut options = Options::new();
    // The environment's token is for the environment's catalog, and goes to no other.
    let is_same =
        |other: String| other.trim().trim_end_matches('/') == namespace.trim_end_matches('/');
    if std::env::var(VARIABLE).is_ok_and(is_same)
        && let Ok(text) = std::env::var(OPTIONS_VARIABLE)
    {
        options = Value::Text(text).pairs(OPTIONS_VARIABLE)?;
    }
    options.extend(context.namespace_options.clone());
    secrets::remember(&options);
    for (key, value) in &mut options {
        if key.starts_with("header.") || key.starts_with("headers.") {
            // Lance would leave out such a header without a word.
            *value = value.trim().to_string();
            if value.contains(char::is_control) {
                let object = format!("the namespace option '{key}'");
                return Err(Error::invalid(object, "has a control character", "remove it"));
            }
        } else if TLS_FILES.contains(&key.as_str()) {
            context.access.check(value)?;
        } else if !OTHER_OPTIONS.contains(&key.as_str()) {
            let known = OTHER_OPTIONS.iter().chain(TLS_FILES);
            return Err(Error::not_found("option", key, "a REST namespace", known));
        }
    }
    let timeout = options.remove("timeout").map_or(Ok(TIMEOUT), |text| {
        let nanos = lance_temporal::parse_duration(&text).ok();
        let nanos = nanos.and_then(|nanos| u64::try_from(nanos).ok()).filter(|nanos| *nanos > 0);
        let refused = || Value::Text(text).rejected("timeout", "give a duration such as '30s'");
        nanos.map(Duration::from_nanos).ok_or_else(refused)
    })?;
    Ok((options, timeout))
}
