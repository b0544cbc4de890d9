//! Finds the inputs that a condition's predicates read.

use super::literal::Literal;
use super::predicate::{Comparison, Predicate};
use crate::Result;
use crate::store::read::{Input, Reader};

/// Each value of an `IN` list costs a predicate one comparison per row.
pub(super) const MOST_LISTED: usize = 256;

/// Gathers the inputs that a filter's predicates read.
pub(super) struct Binder<'a> {
    pub reader: &'a Reader,
    pub inputs: Vec<Input>,
}

impl Binder<'_> {
    /// A comparison with `literal`, unless we leave its conversion to the input's type to others.
    pub fn compare_input(
        &self,
        input: usize,
        comparison: Comparison,
        literal: &Literal,
    ) -> Option<Predicate> {
        Some(Predicate::compare(input, comparison, &literal.typed(&self.inputs[input].data_type)?))
    }

    /// The index of the input called `name`, unless that holds blobs.
    pub fn named(&mut self, name: &str) -> Result<Option<usize>> {
        let input = self.reader.input(name)?;
        if input.column.has_blobs {
            return Ok(None);
        }
        let known = self.inputs.iter().position(|known| known.field_id == input.field_id);
        Ok(Some(known.unwrap_or_else(|| {
            self.inputs.push(input);
            self.inputs.len() - 1
        })))
    }
}
