//! Tests of the Rust API. They share one binary, because each binary links all of Lance.

mod commits;
mod edit;
mod fixtures;
mod join;
mod known;
mod layers;
mod materialize;
mod operators;
mod random;
mod spec;
mod summary;
mod trees;
