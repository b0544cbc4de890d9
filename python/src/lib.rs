//! `lance_group._native`: the SQL functions, called from Python.
//!
//! The library links the DuckDB extension and exports its entry points too, so that a wheel holds
//! Lance once. `_native.pyi` gives the Python signatures.

#![deny(unsafe_code)]

mod arguments;
mod batches;
#[allow(unsafe_code)]
mod capsule;
mod commit;
mod conditions;
mod table;
mod wait;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    lance_group_functions::runtime::prepare();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(commit::commit, module)?)?;
    module.add_function(wrap_pyfunction!(commit::locate, module)?)?;
    module.add_function(wrap_pyfunction!(commit::resolve, module)?)
}
