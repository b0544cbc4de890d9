//! How many rows of the view's base found a match in each topic, for the recordings just added.

use std::collections::HashMap;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use lance_group::{JoinRequest, LanceGroup, Relationship, Result};

use super::rows::{LOG_TIME, SESSION_ID};

/// How many sessions one filter names.
const SESSIONS_PER_QUERY: usize = 500;

/// For each session, how many left rows of `relationship` have a match, and how many there are.
/// Only keys and times are read.
pub(super) async fn count(
    group: &LanceGroup,
    relationship: &Relationship,
    sessions: &[&str],
) -> Result<HashMap<String, (u64, u64)>> {
    let mut counts: HashMap<String, (u64, u64)> = HashMap::new();
    let mut request =
        JoinRequest { relationship: Some(relationship.name.clone()), ..Default::default() };
    // No topic has a column with a space in its name.
    request.options = request.options.with("prefix", "right ")?.with("output", "left_outer")?;
    for sessions in sessions.chunks(SESSIONS_PER_QUERY) {
        let texts: Vec<_> =
            sessions.iter().map(|it| format!("'{}'", it.replace('\'', "''"))).collect();
        let filter = format!("{SESSION_ID} IN ({})", texts.join(", "));
        let plan = group.asof_join(request.clone()).filter(&filter).plan().await?;
        let schema = plan.schema();
        let projection =
            [schema.index_of(SESSION_ID)?, schema.index_of(&format!("right {LOG_TIME}"))?];
        let mut cursor = plan.execute(&projection, group.context().resources).await?.cursor();
        while let Some(batch) = cursor.next().await? {
            let sessions = batch.column(0).as_string_opt::<i32>().into_iter().flatten();
            for (row, session) in sessions.enumerate().filter_map(|(row, it)| Some((row, it?))) {
                if !counts.contains_key(session) {
                    counts.insert(session.into(), (0, 0));
                }
                if let Some((matched, all)) = counts.get_mut(session) {
                    (*matched, *all) =
                        (*matched + u64::from(batch.column(1).is_valid(row)), *all + 1);
                }
            }
        }
    }
    Ok(counts)
}
