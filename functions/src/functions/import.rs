//! `lance_group_import`

use futures::FutureExt;
use lance_group::options::Value;
use lance_group::{At, Commit, Error, LanceGroup, Result, WriteMode, WriteOptions};
use lance_group_import::ImportOptions;

use crate::declare::{Call, Function, Table, WRITE};

pub static FUNCTION: Function = Function {
    name: "lance_group_import",
    doc: "Writes CSV, JSON or Parquet files as a member of a group, and pins it.",
    positional: &["group", "name", "files"],
    named: &[&["mode", "key", "rebind"], ImportOptions::NAMES, WRITE],
    bind: |call| std::future::ready(bind(call)).boxed(),
};

/// The arguments, checked without touching any file.
#[derive(Clone)]
struct Import {
    call: Call,
    name: String,
    files: Vec<String>,
    write: WriteOptions,
    options: ImportOptions,
}

fn bind(call: Call) -> Result<Table> {
    drop(call.edit()?);
    let import = Import {
        name: call.text("name")?,
        files: call.required("files", Value::texts)?,
        write: call.write_options()?,
        options: ImportOptions::read(|name| call.value(name))?,
        call,
    };
    Ok(Table::action(Commit::schema(), move || {
        let import = import.clone();
        async move { import.run().await?.table() }
    }))
}

impl Import {
    async fn run(self) -> Result<Commit> {
        // The commit would refuse a taken name too, but only after a pass over the files.
        let group = self.group_with_member().await?;
        let member = match (&group, self.write.mode) {
            (Some(group), WriteMode::Create) => {
                return Err(Error::AlreadyExists {
                    object: format!("member '{}' in group '{}'", self.name, group.name()),
                    remedy: "use mode => 'append' or 'overwrite', or another name".into(),
                });
            }
            (Some(group), WriteMode::Append) => Some(group.scan(&self.name).plan().await?),
            _ => None,
        };
        let context = self.call.context()?;
        let rows =
            lance_group_import::read(&self.files, self.options, member.as_ref(), &context).await?;
        let rebind = self.call.optional("rebind", Value::boolean)?.unwrap_or(false);
        let edit = self.call.edit()?.create_if_missing().rebind(rebind).after_opening(group);
        self.call.commit(edit.write_member_with(self.name, rows, self.write)).await
    }

    /// The group, if it exists and has the member.
    async fn group_with_member(&self) -> Result<Option<LanceGroup>> {
        let (group, context) = (self.call.text("group")?, self.call.context()?);
        let opened = match self.call.transaction().await? {
            Some((_, transaction)) => Ok(transaction.group()),
            None => LanceGroup::open_at(&group, At::Latest, &context).await,
        };
        match opened {
            // There is no group yet, or the commit will say what is wrong with it.
            Err(error)
                if matches!(error.root(), Error::NotFound { .. } | Error::Invalid { .. }) =>
            {
                Ok(None)
            }
            opened => Ok(Some(opened?).filter(|group| group.member(&self.name).is_ok())),
        }
    }
}
