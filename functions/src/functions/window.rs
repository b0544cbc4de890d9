//! `lance_group_window`

use futures::FutureExt;
use lance_group::Result;
use lance_group::options::WindowOptions;

use super::stream::{self, FILTER, JOINED};
use crate::declare::{Call, Function, READ, Table};

pub static FUNCTION: Function = Function {
    name: "lance_group_window",
    doc: "Aggregates the right member's rows in a window of time around each left row.",
    positional: &["group"],
    named: &[
        &["left", "right", "relationship"],
        WindowOptions::NAMES,
        WindowOptions::JOIN_NAMES,
        READ,
        FILTER,
        JOINED,
    ],
    bind: |call| bind(call).boxed(),
};

async fn bind(call: Call) -> Result<Table> {
    let mut request = super::asof_join::request(&call)?;
    // Here it is the window's.
    request.options.closed = None;
    let options = call.options(Default::default(), WindowOptions::NAMES, WindowOptions::set)?;
    stream::of_one(&call, |group| group.window(request, options)).await
}
