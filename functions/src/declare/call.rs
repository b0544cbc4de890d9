//! One call of a SQL function: its arguments, and the connection it came from.

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use lance_group::options::Value;
use lance_group::{At, Context, Edit, Error, Groups, LanceGroup, Result, WriteOptions};

use super::{Function, HELD, Host, Table};

/// The parameter that may hold the caller's own rows, which a host hands over with their types.
pub const ROWS: &str = "rows";

/// The arguments of a call, by parameter name. An argument that is NULL counts as not given.
#[derive(Clone)]
pub struct Call {
    function: &'static Function,
    arguments: Vec<(&'static str, Value)>,
    rows: Option<(SchemaRef, Vec<RecordBatch>)>,
    /// The one of many groups that this call is about.
    opened: Option<LanceGroup>,
    /// What the calling connection allows and offers.
    pub host: Host,
}

impl Call {
    /// A call of `function`, with its positional and named arguments alike.
    pub fn new(
        function: &'static Function,
        arguments: Vec<(&'static str, Value)>,
        host: Host,
    ) -> Self {
        Self { function, arguments, rows: None, opened: None, host }
    }

    /// This call, with the caller's own rows as the argument [`ROWS`].
    pub fn with_rows(self, rows: Option<(SchemaRef, Vec<RecordBatch>)>) -> Self {
        Self { rows, ..self }
    }

    /// This call, for one of the many groups that it names.
    pub(crate) fn for_group(&self, group: LanceGroup) -> Self {
        Self { opened: Some(group), ..self.clone() }
    }

    /// The function that is called.
    pub fn function(&self) -> &'static Function {
        self.function
    }

    /// Whether `other` calls the same function with the same arguments.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.function.name, &self.arguments, &self.rows)
            == (other.function.name, &other.arguments, &other.rows)
    }

    /// Binds the call, as its function says.
    pub async fn bind(self) -> Result<Table> {
        crate::functions::many::bind(self.function, self).await
    }

    /// The argument called `name`, if it was given.
    pub fn value(&self, name: &str) -> Option<&Value> {
        let found = self.arguments.iter().find(|(given, _)| *given == name);
        found.map(|(_, value)| value).filter(|value| **value != Value::Null)
    }

    /// The argument called `name`, if it is rows. [`Self::value`] then has nothing.
    pub fn rows(&self, name: &str) -> Option<Box<dyn RecordBatchReader + Send>> {
        let (schema, batches) = self.rows.clone().filter(|_| name == ROWS)?;
        Some(Box::new(RecordBatchIterator::new(batches.into_iter().map(Ok), schema)))
    }

    /// The argument called `name`, if it was given, read by a method such as [`Value::unsigned`].
    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Value, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.value(name).map(|value| read(value, name)).transpose()
    }

    /// Like [`Self::optional`], for an argument that must be given.
    pub fn required<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Value, &str) -> Result<T>,
    ) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| {
            let Function { name: function, doc, positional, .. } = self.function;
            let remedy = if positional.contains(&name) {
                format!("it cannot be NULL in {function}({}). {doc}", positional.join(", "))
            } else {
                format!("add {name} => ... to the call")
            };
            Error::invalid(function, format!("needs a value for '{name}'"), remedy)
        })
    }

    /// A required argument, as text.
    pub fn text(&self, name: &str) -> Result<String> {
        self.required(name, Value::text)
    }

    /// `options`, after `set` was called with each of `names` that was given.
    pub fn options<T>(
        &self,
        mut options: T,
        names: &[&str],
        set: fn(&mut T, &str, &Value) -> Result<()>,
    ) -> Result<T> {
        for name in names {
            if let Some(value) = self.value(name) {
                set(&mut options, name, value)?;
            }
        }
        Ok(options)
    }

    /// The connection's context, with the `storage_options` argument over it.
    pub fn context(&self) -> Result<Context> {
        let options = self.optional("storage_options", Value::pairs)?.unwrap_or_default();
        Ok(self.host.context()?.with_storage_options(options))
    }

    /// The group version that the call asks for.
    pub fn at(&self) -> Result<At> {
        self.options(At::Latest, At::NAMES, At::set)
    }

    /// Opens the argument `group`, as the parameters of [`super::READ`] say.
    pub async fn open_group(&self) -> Result<LanceGroup> {
        let group = match &self.opened {
            Some(group) => group.clone(),
            None => self.open_group_at(self.at()?).await?,
        };
        self.optional(HELD[0], |time, name| group.check_committed_at(name, time))?;
        Ok(group)
    }

    /// Opens the argument `group` at the version that `at` means to the whole statement.
    pub async fn open_group_at(&self, at: At) -> Result<LanceGroup> {
        if at == At::Latest
            && let Some((_, transaction)) = self.transaction().await?
        {
            return Ok(transaction.group());
        }
        self.host.snapshots.open(&self.text("group")?, at, &self.context()?).await
    }

    /// `found`, to be opened at the versions that the whole statement reads.
    pub fn groups(&self, found: Groups) -> Groups {
        found.with_snapshots(self.host.snapshots.clone())
    }

    /// The arguments `mode` and `key` of a write.
    pub fn write_options(&self) -> Result<WriteOptions> {
        let value = |name| self.value(name).unwrap_or(&Value::Null);
        WriteOptions::read(value("mode"), value("key"))
    }

    /// An empty edit of the argument `group`, as the parameters of [`super::WRITE`] say.
    pub fn edit(&self) -> Result<Edit> {
        self.options(Edit::new(&self.text("group")?, &self.context()?), Edit::NAMES, Edit::set)
    }
}
