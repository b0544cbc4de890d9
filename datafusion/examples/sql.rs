//! Runs SQL in DataFusion over a group, whose members and views are in the schema `run`.
//!
//! Usage: sql GROUP 'SELECT count(*) FROM run.camera'

use std::error::Error;
use std::time::Instant;

use lance_group::LanceGroup;
use lance_group_datafusion::datafusion::prelude::SessionContext;

/// As DataFusion advises. The system's allocator returns each batch's buffers to the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, group, sql] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: sql GROUP 'SELECT count(*) FROM run.camera'".into());
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let context = SessionContext::new();
        let started = Instant::now();
        let group = LanceGroup::open(group).await?;
        lance_group_datafusion::register(&context, "run", &group)?;
        context.sql(sql).await?.show().await?;
        eprintln!("{:.4} s", started.elapsed().as_secs_f64());
        Ok(())
    })
}
