//! The transactions that a connection has open, one for each group.

use std::sync::Arc;

use lance_group::{Commit, Edit, Error, Result, Transaction};

use super::Call;

struct Open(Vec<Transaction>);

impl Call {
    /// Commits `edit`, or adds it to the connection's transaction on the argument `group`.
    pub async fn commit(&self, edit: Edit) -> Result<Commit> {
        match self.transaction().await? {
            Some((_, transaction)) => transaction.add(edit).await,
            None => edit.commit().await,
        }
    }

    /// Fails inside a transaction, for a call that cannot be part of one.
    pub async fn check_no_transaction(&self) -> Result<()> {
        match self.transaction().await? {
            Some(_) => Err(Error::invalid(
                "this call",
                format!("cannot be made in the open transaction on '{}'", self.text("group")?),
                "call lance_group_commit or lance_group_rollback first",
            )),
            None => Ok(()),
        }
    }

    pub(crate) async fn begin(&self) -> Result<Commit> {
        self.check_no_transaction().await?;
        let transaction = self.edit()?.begin().await?;
        let (mut open, start) = (self.open_transactions(), transaction.start());
        open.push(transaction);
        self.host.session.set(Arc::new(Open(open))).map(|()| start)
    }

    /// Takes the transaction from the connection, for the caller to commit or roll back.
    pub(crate) async fn end_transaction(&self) -> Result<Transaction> {
        let Some((at, transaction)) = self.transaction().await? else {
            let problem = format!("has no open transaction on '{}'", self.text("group")?);
            return Err(Error::invalid("this connection", problem, "call lance_group_begin first"));
        };
        let mut open = self.open_transactions();
        open.remove(at);
        self.host.session.take::<Open>();
        if !open.is_empty() {
            self.host.session.set(Arc::new(Open(open)))?;
        }
        Ok(transaction)
    }

    /// The transaction on the argument `group`, and its position among those that are open.
    pub(crate) async fn transaction(&self) -> Result<Option<(usize, Transaction)>> {
        for (at, transaction) in self.open_transactions().into_iter().enumerate() {
            if transaction.is_on(&self.text("group")?, &self.context()?).await? {
                return Ok(Some((at, transaction)));
            }
        }
        Ok(None)
    }

    fn open_transactions(&self) -> Vec<Transaction> {
        self.host.session.get::<Open>().map(|open| open.0.clone()).unwrap_or_default()
    }
}
