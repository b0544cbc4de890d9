//! Several edits, made one after the other, that become one version of a group.

use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;

use super::commit::Run;
use super::draft::Draft;
use super::{Existence, history};
use crate::catalog::namespace::Place;
use crate::{Commit, Context, Edit, Error, LanceGroup, Result};

/// Edits that write their rows at once, and are committed together later. Dropping the last clone
/// before that rolls them back and removes their files.
///
/// It holds no lock. If others commit meanwhile, its edits are made again on top of theirs.
#[derive(Clone)]
pub struct Transaction(Arc<Shared>);

struct Shared {
    start: LanceGroup,
    /// Apart from the state, because the rows of an edit may be read from it.
    group: Mutex<LanceGroup>,
    /// `None` once it is finished.
    state: tokio::sync::Mutex<Option<State>>,
}

struct State {
    run: Run,
    /// The steps so far, performed. `None` after an edit that stopped halfway.
    draft: Option<Draft>,
    /// Whether an edit may create the group.
    creates: bool,
}

impl Edit {
    /// Instead of committing, starts a transaction with these changes and options. The group need
    /// not exist if one of the transaction's edits creates it.
    pub async fn begin(self) -> Result<Transaction> {
        let creates = self.existence != Existence::Required;
        let mut run = Run::new(self.create_if_missing()).boxed().await?;
        let draft = run.latest_draft().boxed().await?;
        let (start, group) = (draft.base.clone(), Mutex::new(draft.snapshot()));
        let state = tokio::sync::Mutex::new(Some(State { run, draft: Some(draft), creates }));
        Ok(Transaction(Arc::new(Shared { start, group, state })))
    }
}

impl Transaction {
    /// Whether `name` is that of the transaction's group.
    pub async fn is_on(&self, name: &str, context: &Context) -> Result<bool> {
        // Whatever is wrong with the name is for its caller to find.
        let Ok(place) = Place::resolve(name, context, true).boxed().await else { return Ok(false) };
        context.access.check_location(&place.folder)?;
        Ok(place.folder.real() == self.0.start.location().real())
    }

    /// The group with the edits so far. Its version is the one that a commit would give it.
    pub fn group(&self) -> LanceGroup {
        self.0.group.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Makes the changes of `edit`, and tells what they are. If that fails, the transaction goes on
    /// without them. Relationships, views and checks are validated only at the commit.
    pub async fn add(&self, mut edit: Edit) -> Result<Commit> {
        let mut state = self.0.state.lock().await;
        let State { run, draft: kept, creates } = state.as_mut().ok_or_else(finished)?;
        if edit.context.access.is_restricted() {
            // Its rules may be stricter than they were at the beginning.
            (run.edit.context.access, *kept) = (edit.context.access.clone(), None);
        }
        let mut draft = match kept.take() {
            Some(draft) => draft,
            None => run.latest_draft().boxed().await?,
        };
        edit.check_version(&draft.base)?;
        if edit.existence != Existence::Required || !*creates {
            edit.check_existence(&draft.base).boxed().await?;
        }

        let before = draft.snapshot();
        draft.unlisted = edit.unlisted.clone();
        for step in &mut edit.steps {
            step.perform(&mut draft).boxed().await?;
        }
        draft.unlisted = run.edit.unlisted.clone();
        let group = draft.snapshot();
        *kept = Some(draft);
        *creates |= edit.existence != Existence::Required;
        run.edit.absorb(edit);
        *self.0.group.lock().unwrap_or_else(PoisonError::into_inner) = group.clone();
        Ok(Commit { changes: history::changes(&before, &group), group })
    }

    /// Commits all changes, and those of `last`, as one version. The transaction is then finished,
    /// whether that succeeds or not.
    pub async fn commit(&self, last: Edit) -> Result<Commit> {
        let state = self.0.state.lock().await.take();
        let (mut run, creates) = state.map(|it| (it.run, it.creates)).ok_or_else(finished)?;
        if !creates && last.existence == Existence::Required {
            run.edit.existence = Existence::Required;
        }
        run.edit.absorb(last);
        run.finish().boxed().await
    }

    /// Discards all changes, and finishes the transaction. It gives [`Self::start`].
    pub async fn rollback(&self) -> Result<Commit> {
        self.0.state.lock().await.take().ok_or_else(finished)?;
        Ok(self.start())
    }

    /// The version on which the transaction began, as a commit that changed nothing.
    pub fn start(&self) -> Commit {
        Commit { group: self.0.start.clone(), changes: Vec::new() }
    }
}

impl Edit {
    /// Takes over the steps, files and options of a `later` edit.
    fn absorb(&mut self, later: Self) {
        self.steps.extend(later.steps);
        self.unlisted.take_from(&later.unlisted);
        self.message = later.message.or(self.message.take());
        self.expect_version = later.expect_version.or(self.expect_version);
        self.rebind |= later.rebind;
        if later.existence == Existence::Forbidden {
            self.existence = Existence::Forbidden;
        }
    }
}

fn finished() -> Error {
    Error::invalid("the transaction", "is finished", "begin another")
}
