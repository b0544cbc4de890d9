//! From recordings to one commit.
//!
//! ```text
//! find -> collect -> spool -> survey -> members -> preset -> commit
//!                      `------------------- rows -----------^
//! ```
//!
//! A log interleaves its topics, while a commit writes one member after the other. So messages
//! are first sorted by topic into a temporary file. They are then decoded twice: once to learn
//! whether all of them can be and what clock they are on, and once as Lance asks for rows.

mod collect;
mod datasets;
mod find;
mod ledger;
mod members;
mod outcome;
mod preset;
mod rosbag2;
mod rows;
mod spool;
mod survey;
mod timing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Context, Edit, Error, LanceGroup, Result, WriteMode};

use self::ledger::Ledger;
pub use self::outcome::Ingested;
pub use self::preset::Preset;
use self::rows::Rows;
use self::survey::Recording;
pub use self::timing::TimeSource;

/// How often an ingest starts over from the group that another writer left.
const MAX_ATTEMPTS: u32 = 20;

/// Recordings to add to a group, as one commit. The group is created if there is none.
///
/// ```no_run
/// # use lance_group::Context;
/// # use lance_robotics::Ingest;
/// # async fn example() -> lance_group::Result<()> {
/// let ingested = Ingest::new("runs/husky", &Context::default())
///     .log("logs/*.bag")
///     .with("topics", vec!["/imu/data", "/camera/*"])?
///     .commit()
///     .await?;
/// let rows = ingested.commit.group.read_view("aligned").plan().await?.collect().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing changes until `commit` is awaited"]
pub struct Ingest {
    group: String,
    context: Context,
    logs: Vec<String>,
    topics: Option<Vec<String>>,
    session_id: Option<String>,
    preset: Preset,
    mode: WriteMode,
    time_source: TimeSource,
    recover: bool,
    message: Option<String>,
    expect_version: Option<u64>,
}

impl Ingest {
    /// The name of every option.
    pub const NAMES: &[&str] = &[
        "topics",
        "session_id",
        "preset",
        "mode",
        "time_source",
        "recover",
        "message",
        "expect_version",
    ];

    /// No recordings yet for the group called `group`.
    pub fn new(group: &str, context: &Context) -> Self {
        Self {
            group: group.to_string(),
            context: context.clone(),
            logs: Vec::new(),
            topics: None,
            session_id: None,
            preset: Preset::default(),
            mode: WriteMode::default(),
            time_source: TimeSource::default(),
            recover: false,
            message: None,
            expect_version: None,
        }
    }

    /// Adds a local file or folder, or all that a glob matches. Each is one recording.
    pub fn log(mut self, path: impl Into<String>) -> Self {
        self.logs.push(path.into());
        self
    }

    /// Sets one of [`Self::NAMES`]. NULL changes nothing.
    pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
        match (name, value) {
            (_, Value::Null) => {}
            ("topics", _) => match value.texts(name)? {
                topics if topics.is_empty() => return Err(value.rejected(name, "name a topic")),
                topics => self.topics = Some(topics),
            },
            ("session_id", _) => match value.text(name)? {
                id if id.is_empty() => return Err(value.rejected(name, "it cannot be empty")),
                id => self.session_id = Some(id),
            },
            ("preset", _) => self.preset = value.parse(name)?,
            ("mode", _) => self.mode = value.parse(name)?,
            ("time_source", _) => self.time_source = value.parse(name)?,
            ("recover", _) => self.recover = value.boolean(name)?,
            ("message", _) => self.message = Some(value.text(name)?),
            ("expect_version", _) => self.expect_version = Some(value.unsigned(name)?),
            _ => return Err(Error::not_found("option", name, "an ingest", Self::NAMES)),
        }
        Ok(())
    }

    /// This ingest with `name` set to `value`.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(name, &value.into())?;
        Ok(self)
    }

    /// Reads the recordings and commits them. After a failure the group is as it was.
    pub async fn commit(self) -> Result<Ingested> {
        let stop = StopOnDrop::default();
        let (job, stopped) = (self.clone(), stop.0.clone());
        let sources = tokio::task::spawn_blocking(move || find::sources(&job)).await??;
        // What can be refused without reading the logs is refused first.
        let mut ledger = self.ledger().boxed().await?;
        sources.iter().try_for_each(|source| ledger.check_session(source))?;

        let job = self.clone();
        let read = move || survey::recordings(&job, sources, &stopped);
        let recordings = tokio::task::spawn_blocking(read).await??;
        for _ in 1..MAX_ATTEMPTS {
            let error = match self.attempt(&ledger, &recordings).boxed().await {
                Err(error) if matches!(error.root(), Error::Invalid { .. }) => error,
                outcome => return outcome,
            };
            let latest = self.ledger().boxed().await?;
            if latest.version() == ledger.version() {
                return Err(error);
            }
            ledger = latest;
        }
        self.attempt(&ledger, &recordings).boxed().await
    }

    /// What the group's latest version holds.
    async fn ledger(&self) -> Result<Ledger> {
        let group = match LanceGroup::open_at(&self.group, At::Latest, &self.context).await {
            // There is no group yet, or the commit will say what is wrong with it.
            Err(error)
                if matches!(error.root(), Error::NotFound { .. } | Error::Invalid { .. }) =>
            {
                None
            }
            opened => Some(opened?),
        };
        Ledger::read(group, self.mode).await
    }

    /// Commits on top of exactly the version that `ledger` was read from.
    async fn attempt(&self, ledger: &Ledger, recordings: &[Recording]) -> Result<Ingested> {
        ledger.check_new(recordings)?;
        let version = self.expect_version.unwrap_or(ledger.version());
        let mut edit = Edit::new(&self.group, &self.context).create_if_missing();
        edit = edit.expect_version(version);
        if let Some(message) = &self.message {
            edit = edit.message(message);
        }
        let (members, mut names) = members::assign(ledger, recordings);
        for name in ledger.replaced(&members) {
            edit = edit.drop(name);
        }
        for member in &members {
            edit = edit.write_member(&member.name, Rows::new(member), member.mode);
        }
        edit = ledger.write(edit, recordings, &members)?;
        if self.preset != Preset::None && !ledger.keeps_view() {
            edit = preset::add(edit, recordings, &members, &mut names)?;
        }
        Ingested::new(edit.commit().await?, recordings, &members)
    }
}

/// Tells the thread that reads the logs when nobody waits for it any more.
#[derive(Default)]
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
