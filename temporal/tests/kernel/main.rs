//! Holds the kernels to naive references, on seeded random input.

mod asof;
mod crowded;
mod gather;
mod reference;
mod summary;
mod types;
