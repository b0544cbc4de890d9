//! Sets what a group is found by: its description and its properties.

use super::draft::Draft;
use super::{Edit, Step};
use crate::base::error::Result;
use crate::base::options::Value;
use crate::model::entry::{Entry, Header, check_name};

/// One change to what a group says of itself.
pub(super) enum Detail {
    Description(Option<String>),
    Property(String, Option<String>),
}

impl Edit {
    /// Replaces the group's description. An empty one removes it.
    pub fn set_description(self, description: &str) -> Self {
        let description = (!description.is_empty()).then(|| description.to_string());
        self.then(Step::Describe(Detail::Description(description)))
    }

    /// Sets one of the group's properties, or with `None` removes it.
    pub fn set_property(self, key: &str, value: Option<&str>) -> Self {
        self.then(Step::Describe(Detail::Property(key.to_string(), value.map(str::to_string))))
    }

    /// Calls [`Self::set_property`] for each entry of a map. A NULL value removes its key.
    pub fn set_properties(self, properties: &Value) -> Result<Self> {
        let mut edit = self;
        for (key, value) in properties.pairs("properties")? {
            edit = edit.set_property(&key, Some(&value));
        }
        if let Value::Map(entries) = properties {
            for (key, _) in entries.iter().filter(|(_, value)| *value == Value::Null) {
                edit = edit.set_property(key, None);
            }
        }
        Ok(edit)
    }
}

impl Draft {
    pub(super) fn describe(&mut self, detail: &Detail) -> Result<()> {
        let mut header = self.header();
        match detail {
            Detail::Description(description) => header.description.clone_from(description),
            Detail::Property(key, None) => _ = header.properties.remove(key),
            Detail::Property(key, Some(value)) => {
                check_name("property", key)?;
                header.properties.insert(key.clone(), value.clone());
            }
        }
        if header != self.header() {
            self.manifest.put(Entry::Group(header));
        }
        Ok(())
    }

    /// The `group` row, or what stands for it in a manifest that has none.
    pub(super) fn header(&self) -> Header {
        let unnamed = || Header { name: self.base.name().to_string(), ..Header::default() };
        self.manifest.header().cloned().unwrap_or_else(unnamed)
    }
}
