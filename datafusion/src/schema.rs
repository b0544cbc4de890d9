//! A group as a schema.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;
use lance_group::LanceGroup;

use crate::{GroupTable, external};

/// Makes `group` the schema `name` of the default catalog, in place of any that has the name.
pub fn register(context: &SessionContext, name: &str, group: &LanceGroup) -> Result<()> {
    let default = context.copied_config().options().catalog.default_catalog.clone();
    let Some(catalog) = context.catalog(&default) else {
        return plan_err!("the session has no catalog '{default}' to register '{name}' in");
    };
    catalog.register_schema(name, Arc::new(GroupSchema::new(group.clone()))).map(drop)
}

/// The members and views of one version of a group. Each is opened when a query first names it.
#[derive(Debug)]
pub struct GroupSchema(LanceGroup);

impl GroupSchema {
    /// The schema of `group`.
    pub fn new(group: LanceGroup) -> Self {
        Self(group)
    }

    fn kind(&self, name: &str) -> Option<TableType> {
        let member = self.0.member(name).map(|_| TableType::Base);
        member.or_else(|_| self.0.view(name).map(|_| TableType::View)).ok()
    }
}

#[async_trait]
impl SchemaProvider for GroupSchema {
    fn table_names(&self) -> Vec<String> {
        let members = self.0.members().map(|member| member.name.clone());
        members.chain(self.0.views().map(|view| view.name.clone())).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some(kind) = self.kind(name) else { return Ok(None) };
        let query =
            if kind == TableType::Base { self.0.scan(name) } else { self.0.read_view(name) };
        let plan = query.plan().await.map_err(external)?;
        Ok(Some(Arc::new(GroupTable { plan, kind })))
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        Ok(self.kind(name))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.kind(name).is_some()
    }
}
