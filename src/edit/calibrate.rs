//! Stores an estimated clock, and has a relationship use it.

use arrow::array::{AsArray, RecordBatch, RecordBatchIterator};
use arrow::compute::filter_record_batch;

use super::{Edit, WriteMode};
use crate::{ClockEstimation, Error, Relationship, Result};

impl Edit {
    /// Writes the confident rows of `estimates`, which a [`ClockEstimation`] gave, as the member
    /// `clock`, and makes that the clock of `relationship`. Without a name, it replaces the
    /// relationship's clock, or is named after its right side.
    pub fn calibrate(
        self,
        relationship: &Relationship,
        estimates: &RecordBatch,
        clock: Option<&str>,
    ) -> Result<Self> {
        let (mut relationship, all) = (relationship.clone(), estimates.num_rows());
        let confident = estimates.column_by_name(ClockEstimation::CONFIDENT);
        let confident =
            confident.and_then(|it| it.as_boolean_opt()).filter(|it| it.true_count() > 0);
        let Some(confident) = confident else {
            let object = format!("relationship '{}'", relationship.name);
            let remedy =
                "look at lance_group_clocks, and try other signals or a larger 'max_offset'";
            return Err(Error::invalid(object, "has no key whose clock is certain", remedy));
        };
        let rows = filter_record_batch(estimates, confident)?;
        if rows.num_rows() < all {
            let doubtful = all - rows.num_rows();
            tracing::warn!("{doubtful} of {all} keys have no certain clock, and are not moved");
        }
        let old = relationship.options.clock.take();
        let name = clock.map(str::to_string).or(old.clone());
        let name = name.unwrap_or_else(|| format!("{}_clock", relationship.right));
        // A member that is not this relationship's clock is never replaced.
        let mode =
            if old.as_ref() == Some(&name) { WriteMode::Overwrite } else { WriteMode::Create };
        relationship.options.clock = Some(name.clone());
        let rows = RecordBatchIterator::new([Ok(rows)], estimates.schema());
        Ok(self
            .write_member(name, rows, mode)
            .drop(&relationship.name)
            .add_relationship(relationship))
    }
}
