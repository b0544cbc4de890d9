//! From recordings to one commit.
//!
//! ```text
//! find -> collect -> spool -> survey -> members -> derive -> preset -> commit
//!                      `------------------- rows ---------------------^
//! ```
//!
//! A log interleaves its topics, while a commit writes one member after the other. So messages
//! are first sorted by topic into a temporary file. They are then decoded twice: once to learn
//! whether all of them can be and what clock they are on, and once as Lance asks for rows.

mod clock;
mod collect;
mod columns;
mod datasets;
mod definitions;
mod derive;
mod episodes;
mod find;
mod known;
mod ledger;
mod matches;
mod members;
mod outcome;
mod preset;
mod profile;
mod rosbag2;
mod rows;
mod spool;
mod stream;
mod survey;
mod timing;
mod training;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Context, Edit, Error, LanceGroup, Result, WriteMode};

use self::known::{IfExists, Skipped};
use self::ledger::Ledger;
use self::members::Names;
pub use self::outcome::Ingested;
use self::outcome::Written;
pub use self::preset::Preset;
use self::preset::Purpose;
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
    definitions: Vec<String>,
    preset: Preset,
    /// Whether the preset is `training`, which chooses its topics as the default one does.
    is_training: bool,
    base: Option<String>,
    if_exists: IfExists,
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
        "base",
        "if_exists",
        "definitions",
    ];

    /// No recordings yet for the group called `group`.
    pub fn new(group: &str, context: &Context) -> Self {
        Self {
            group: group.to_string(),
            context: context.clone(),
            logs: Vec::new(),
            topics: None,
            session_id: None,
            definitions: Vec::new(),
            preset: Preset::default(),
            is_training: false,
            base: None,
            if_exists: IfExists::default(),
            mode: WriteMode::default(),
            time_source: TimeSource::default(),
            recover: false,
            message: None,
            expect_version: None,
        }
    }

    /// Adds a local file or folder, or all that a glob matches. Each is one recording, unless
    /// the option `session_id` makes them the parts of one.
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
            ("preset", _) => {
                let known = "expected one of default, training, euroc, tum_rgbd, none";
                let is_training = value.text(name)?.trim().eq_ignore_ascii_case(training::NAME);
                let preset = if is_training { Ok(Preset::Default) } else { value.parse(name) };
                self.preset = preset.map_err(|_| value.rejected(name, known))?;
                self.is_training = is_training;
            }
            ("base", _) => self.base = Some(value.text(name)?),
            ("if_exists", _) => self.if_exists = value.parse(name)?,
            ("definitions", _) => self.definitions = value.texts(name)?,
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
        if let (Some(base), Preset::None) = (&self.base, self.preset) {
            let reason = "the preset 'none' adds no view; choose another, or leave 'base' out";
            return Err(Value::from(base.as_str()).rejected("base", reason));
        }
        let stop = StopOnDrop::default();
        let (job, stopped) = (self.clone(), stop.0.clone());
        let sources = tokio::task::spawn_blocking(move || find::sources(&job)).await??;
        // What can be refused without reading the logs is refused first.
        let mut ledger = self.ledger().boxed().await?;
        let (mut unread, mut new) = (Vec::new(), Vec::new());
        for source in sources {
            match self.if_exists {
                IfExists::Skip if ledger.known.has(&source) => {
                    unread.push(Skipped::new(&source, &source.session_id));
                    continue;
                }
                IfExists::Skip => {}
                IfExists::Error => ledger.known.check_name(&source)?,
            }
            new.push(source);
        }

        let (job, all) = (self.clone(), unread.is_empty());
        let read = move || survey::recordings(&job, new, all, &stopped);
        let recordings = tokio::task::spawn_blocking(read).await??;
        for _ in 1..MAX_ATTEMPTS {
            let error = match self.attempt(&ledger, &recordings, &unread).boxed().await {
                Err(error) if matches!(error.root(), Error::Invalid { .. }) => error,
                outcome => return outcome,
            };
            let latest = self.ledger().boxed().await?;
            if latest.version() == ledger.version() {
                return Err(error);
            }
            ledger = latest;
        }
        self.attempt(&ledger, &recordings, &unread).boxed().await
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
        // Skipping what is there makes sense only if the rest is added to it.
        let adds = self.if_exists == IfExists::Skip && self.mode == WriteMode::Create;
        Ledger::read(group, if adds { WriteMode::Append } else { self.mode }).await
    }

    /// Commits on top of exactly the version that `ledger` was read from.
    async fn attempt(
        &self,
        ledger: &Ledger,
        recordings: &[Recording],
        unread: &[Skipped],
    ) -> Result<Ingested> {
        let (recordings, skipped) = ledger.known.sort_out(recordings, self.if_exists)?;
        let skipped = [unread.to_vec(), skipped].concat();
        let mut written = Written { recordings, skipped, ..Written::default() };
        let version = self.expect_version.unwrap_or(ledger.version());
        let mut edit = Edit::new(&self.group, &self.context).create_if_missing();
        edit = edit.expect_version(version);
        if let Some(message) = &self.message {
            edit = edit.message(message);
        }
        if !written.recordings.is_empty() {
            edit = self.write(edit, ledger, &mut written)?;
        }
        Ingested::new(edit.commit().await?, &written).await
    }

    /// Adds to `edit` all that the new recordings change.
    fn write(&self, mut edit: Edit, ledger: &Ledger, written: &mut Written) -> Result<Edit> {
        let adds_view = self.preset != Preset::None && ledger.kept_view().is_none();
        let view = adds_view.then_some(if self.is_training {
            Purpose::Training
        } else {
            Purpose::Viewing
        });
        let mut names = Names::of(ledger);
        written.topics = members::assign(ledger, &written.recordings, &mut names);
        written.derived = derive::members(ledger, written, view, &mut names);
        let episodes = ledger.derived_member(episodes::NAME, &mut names);
        self.check_kept_view(ledger)?;

        let members = || written.topics.iter().chain(&written.derived);
        let kept: Vec<_> = members().chain([&episodes]).map(|it| it.name.as_str()).collect();
        edit = ledger.replaced(&kept).into_iter().fold(edit, Edit::drop);
        edit = members().fold(edit, |edit, member| member.write(edit));
        edit = ledger.write(edit, &written.recordings, &written.topics)?;

        // Recordings from before the group had this member get a row too.
        let earlier = ledger.known.sessions.keys().filter(|_| !ledger.continues(episodes::NAME));
        let earlier: Vec<_> = earlier.map(String::as_str).collect();
        let rows = episodes::rows(&earlier, &written.recordings, &episodes.fields)?;
        edit = ledger::write_batch(edit, &episodes.name, rows, episodes.mode);
        match view {
            Some(purpose) => preset::add(edit, written, self.base.as_deref(), purpose, &mut names),
            None => Ok(edit),
        }
    }

    /// Refuses options that ask for another view than the one that stays.
    fn check_kept_view(&self, ledger: &Ledger) -> Result<()> {
        let Some(view) = ledger.kept_view() else { return Ok(()) };
        if self.is_training && view.description.as_deref() != Some(training::DESCRIPTION) {
            return Err(Error::invalid(
                format!("view '{}'", view.name),
                "is not that of the preset 'training', and an append keeps it",
                "leave 'preset' out, or ingest all recordings again with mode => 'overwrite'",
            ));
        }
        let is_base = |name: &str| {
            let member = view.base.strip_suffix(derive::BY_NAME).unwrap_or(&view.base);
            let topic = ledger.topics.get(member).map(|it| it.topic.trim_start_matches('/'));
            name == member || topic == Some(name.trim_start_matches('/'))
        };
        match self.base.as_deref().filter(|name| !is_base(name)) {
            None => Ok(()),
            Some(name) => Err(Error::invalid(
                format!("view '{}'", view.name),
                format!("has the base '{}' and not '{name}', and an append keeps it", view.base),
                "leave 'base' out, or drop the view first",
            )),
        }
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
