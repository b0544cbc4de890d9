//! Makes a draft equal to a spec, leaving alone each entry that already is.

use std::collections::HashSet;

use futures::FutureExt;

use super::draft::Draft;
use crate::base::location::redact;
use crate::base::options::JoinOptions;
use crate::model::entry::check_count;
use crate::model::entry::stored::Json;
use crate::model::entry::{Entry, Header, check_name};
use crate::{Error, Member, MemberSource, Relationship, Result, Spec, View};

impl Draft {
    pub(super) async fn apply(&mut self, spec: &Spec) -> Result<()> {
        self.remove_all_but(spec)?;
        self.apply_header(spec)?;
        let mut to_pin = Vec::new();
        for source in &spec.members {
            let source = source.normalized()?;
            match self.manifest.member(&source.name).filter(|old| self.keeps_pin(old, &source)) {
                Some(old) => {
                    let protect = source.protect.unwrap_or(true);
                    let member = Member { description: source.description, protect, ..old.clone() };
                    if old.protect == protect || old.version.is_none() {
                        self.manifest.put(Entry::Member(member));
                    } else {
                        let dataset = self.dataset(&member.name).await?;
                        self.pin(member, dataset).await?;
                    }
                }
                None => to_pin.push(source),
            }
        }
        self.pin_sources(to_pin).boxed().await?;
        spec.relationships.iter().try_for_each(|it| self.apply_relationship(it))?;
        spec.views.iter().try_for_each(|view| self.apply_view(view))?;
        for check in &spec.checks {
            check.check_complete()?;
            self.manifest.put(Entry::Check(check.clone()));
        }
        Ok(())
    }

    /// Entries of unknown types stay, since a spec has no way to mention them.
    fn remove_all_but(&mut self, spec: &Spec) -> Result<()> {
        let members = spec.members.iter().map(|it| ("member", it.name.as_str()));
        let relationships = spec.relationships.iter().map(|it| ("relationship", it.name.as_str()));
        let views = spec.views.iter().map(|it| ("view", it.name.as_str()));
        let checks = spec.checks.iter().map(|it| ("check", it.name.as_str()));
        let wanted: Vec<_> = members.chain(relationships).chain(views).chain(checks).collect();
        check_count(wanted.len())?;
        let mut names = HashSet::new();
        for (entry_type, name) in &wanted {
            check_name(entry_type, name)?;
            if !names.insert(name) {
                let problem = format!("has the duplicate name '{name}'");
                return Err(Error::invalid("the spec", problem, "give each entry its own name"));
            }
        }
        let wanted: HashSet<_> = wanted.into_iter().collect();
        let unwanted = self.manifest.entries().filter(|entry| match entry {
            Entry::Group(_) | Entry::Unknown { .. } => false,
            entry => !wanted.contains(&(entry.entry_type(), entry.name())),
        });
        let unwanted: Vec<_> = unwanted.map(|entry| entry.name().to_string()).collect();
        unwanted.iter().try_for_each(|name| self.remove(name))
    }

    fn apply_header(&mut self, spec: &Spec) -> Result<()> {
        let old = self.header();
        let header = Header {
            name: spec.name.clone().unwrap_or_else(|| old.name.clone()),
            description: spec.description.clone(),
            properties: spec.properties.clone(),
            ..old.clone()
        };
        if header != old {
            check_name("group", &header.name)?;
            header.properties.keys().try_for_each(|key| check_name("property", key))?;
            self.manifest.put(Entry::Group(header));
        }
        Ok(())
    }

    /// Whether the pin that a member has is one that `source` allows. A tag may have moved, so it
    /// is looked up again.
    fn keeps_pin(&self, old: &Member, source: &MemberSource) -> bool {
        let place = |uri: &str| self.base.location().resolve(uri).ok();
        let same_place = redact(&old.uri) == source.uri
            || old.namespace.as_ref() == Some(&source.uri)
            || place(&old.uri).is_some_and(|old| Some(old) == place(&source.uri));
        let branch = source.branch.as_deref().filter(|branch| *branch != "main");
        let same_branch = old.branch.as_deref() == branch;
        same_place
            && match (source.version, &source.tag) {
                (None, None) => same_branch || source.branch.is_none(),
                (None, Some(_)) => old.version.is_none() && old.tag == source.tag,
                (Some(_), None) => old.version == source.version && same_branch,
                (Some(_), Some(_)) => old.version == source.version && old.tag == source.tag,
            }
    }

    fn apply_relationship(&mut self, wanted: &Relationship) -> Result<()> {
        let mut new = wanted.normalized();
        if let Some(stored @ Entry::Relationship(old)) = self.manifest.get(&new.name) {
            if stored.definition() == Entry::Relationship(new.clone()).definition() {
                return Ok(());
            }
            new.unknown_options = carried(&old.unknown_options, &new.options);
            new.state = old.state.clone();
            // Without a unit of its own, the row goes on reading numbers as it did.
            let options = &new.options;
            new.foreign = old.foreign
                && options.time_unit.or(options.left_unit).or(options.right_unit).is_none();
        }
        new.check_complete()?;
        self.manifest.put(Entry::Relationship(new));
        Ok(())
    }

    fn apply_view(&mut self, wanted: &View) -> Result<()> {
        let mut new = wanted.clone();
        if let Some(stored @ Entry::View(old)) = self.manifest.get(&new.name) {
            if stored.definition() == Entry::View(new.clone()).definition() {
                return Ok(());
            }
            new.unknown_options = carried(&old.unknown_options, &new.options);
            new.state = old.state.clone();
            new.materialized_uri.clone_from(&old.materialized_uri);
            new.materialized_version = old.materialized_version;
        }
        new.check_complete()?;
        self.manifest.put(Entry::View(new));
        Ok(())
    }
}

/// The unknown options that `options` does not replace.
fn carried(unknown: &Json, options: &JoinOptions) -> Json {
    let mut kept = unknown.clone();
    options.values().iter().for_each(|(name, _)| _ = kept.remove(*name));
    kept
}
