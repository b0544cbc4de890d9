//! What another host needs to call the SQL functions, as the Python module does.

pub use crate::declare::{Call, Function, Host, READ, Settings, Table};
pub use crate::functions::ALL as FUNCTIONS;
pub use crate::runtime::{contain, run, runtime, silence_panics, wait};
