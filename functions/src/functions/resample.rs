//! `lance_group_resample`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::ResampleOptions;

use super::stream::{self, FILTER};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_resample",
    doc: "Reads a member on a regular grid of times.",
    positional: &["group", "member"],
    named: &[ResampleOptions::NAMES, READ, FILTER, &["result_filter"]],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let member = call.text("member")?;
    let options = call.options(Default::default(), ResampleOptions::NAMES, ResampleOptions::set)?;
    stream::of_one(&call, |group| group.resample(&member, options)).await
}
