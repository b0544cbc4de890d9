//! Groups as a table, one row each.

use std::sync::Arc;

use arrow::array::{MapBuilder, RecordBatch, StringBuilder};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};

use super::{Groups, UnionOptions, in_parallel};
use crate::catalog::listing::Columns;
use crate::catalog::namespace::Place;
use crate::{At, Context, LanceGroup, Result, ResultExt, Snapshots};

#[derive(Default)]
struct Row {
    name: String,
    uri: String,
    version: Option<u64>,
    /// The names of the members, relationships and views.
    entries: Option<[Vec<String>; 3]>,
    problem: Option<String>,
    description: Option<String>,
    tags: Option<Vec<String>>,
    properties: Option<Vec<(String, String)>>,
}

impl Groups {
    /// One row per group, at its latest version. A group that cannot be opened is listed too,
    /// with the reason in `problem`.
    pub async fn table(&self) -> Result<RecordBatch> {
        let (context, snapshots) = (self.context.clone(), self.snapshots());
        let rows = self
            .places
            .clone()
            .into_iter()
            .map(move |it| row(it, snapshots.clone(), context.clone()).boxed());
        let rows: Vec<Row> = in_parallel(rows).collect().await;
        let mut properties = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
        for row in &rows {
            for (key, value) in row.properties.iter().flatten() {
                properties.keys().append_value(key);
                properties.values().append_value(value);
            }
            properties.append(row.properties.is_some())?;
        }
        Columns::of(&rows)
            .text("name", |row| Some(&row.name))
            .text("uri", |row| Some(&row.uri))
            .unsigned("version", |row| row.version)
            .texts("members", |row| Some(&row.entries.as_ref()?[0]))
            .texts("relationships", |row| Some(&row.entries.as_ref()?[1]))
            .texts("views", |row| Some(&row.entries.as_ref()?[2]))
            .text("problem", |row| row.problem.as_ref())
            .text("description", |row| row.description.as_ref())
            .texts("tags", |row| row.tags.as_deref())
            .array("properties", Arc::new(properties.finish()))
            .batch()
    }

    /// Opens each group `at` a version, a few at a time, and calls `work` with it. The results are
    /// in the order of the groups, each with the group's name and version.
    pub async fn each<T: Send + 'static>(
        &self,
        at: At,
        work: impl Fn(LanceGroup) -> BoxFuture<'static, Result<T>> + Send + Sync + 'static,
    ) -> Result<Vec<(String, u64, T)>> {
        self.each_with(at, UnionOptions::default(), work).await
    }

    /// Like [`Self::each`], with `options` for the groups that differ.
    pub async fn each_with<T: Send + 'static>(
        &self,
        at: At,
        options: UnionOptions,
        work: impl Fn(LanceGroup) -> BoxFuture<'static, Result<T>> + Send + Sync + 'static,
    ) -> Result<Vec<(String, u64, T)>> {
        let shared = Arc::new((self.context.clone(), self.snapshots(), options.clone(), work));
        let tasks = self.places.clone().into_iter().map(move |place| {
            let (shared, at) = (shared.clone(), at.clone());
            async move {
                let (context, snapshots, options, work) = &*shared;
                let group = snapshots.open_in(place.clone(), at, context).await?;
                let (name, version) = (options.name_of(&place, &group), group.version());
                Ok((name, version, work(group).await.context(|| format!("in group '{place}'"))?))
            }
            .boxed()
        });
        options.collect(in_parallel(tasks), |(name, ..)| name).await
    }
}

async fn row(place: Place, snapshots: Snapshots, context: Context) -> Row {
    let (uri, name) = (place.folder.to_string(), place.default_name());
    let is_named = place.name.is_some();
    let opened = async {
        let group = snapshots.open_in(place, At::Latest, &context).await?;
        Result::<_>::Ok((crate::catalog::manifest::versions::tags(group.table()).await?, group))
    };
    match opened.await {
        Ok((tags, group)) => Row {
            name: if is_named { name } else { group.name().to_string() },
            uri,
            version: Some(group.version()),
            entries: Some([
                group.members().map(|member| member.name.clone()).collect(),
                group.relationships().map(|relationship| relationship.name.clone()).collect(),
                group.views().map(|view| view.name.clone()).collect(),
            ]),
            problem: None,
            description: group.description().map(str::to_string),
            tags: Some(tags.into_iter().map(|(name, _)| name).collect()),
            properties: Some(group.properties().map(|(key, it)| (key.into(), it.into())).collect()),
        },
        Err(error) => Row { name, uri, problem: Some(error.to_string()), ..Row::default() },
    }
}
