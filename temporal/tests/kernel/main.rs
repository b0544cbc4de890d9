//! Holds the kernels to naive references, on seeded random input.

mod asof;
mod gather;
mod reference;
mod summary;
mod types;
