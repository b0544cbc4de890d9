//! What a connection keeps from one call to the next.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lance_group::{Error, Result};

type Values = Vec<Arc<dyn Any + Send + Sync>>;

/// The values that belong to one connection, at most one of each type. Clones share them.
#[derive(Clone, Default)]
pub struct Session {
    values: Arc<Mutex<Values>>,
    /// Why nothing can be kept, and the remedy.
    refusal: Option<(&'static str, &'static str)>,
}

impl Session {
    /// The session of a connection that the host cannot tell from a later one.
    pub fn refusing(problem: &'static str, remedy: &'static str) -> Self {
        Self { refusal: Some((problem, remedy)), ..Self::default() }
    }

    /// The value of type `T`, if there is one.
    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.values().iter().find_map(|value| Arc::clone(value).downcast().ok())
    }

    /// Keeps `value`, in place of any other of its type.
    pub fn set<T: Any + Send + Sync>(&self, value: Arc<T>) -> Result<()> {
        if let Some((problem, remedy)) = self.refusal {
            return Err(Error::invalid("this connection", problem, remedy));
        }
        let mut values = self.values();
        values.retain(|kept| !kept.is::<T>());
        values.push(value);
        Ok(())
    }

    /// Removes the value of type `T`.
    pub fn take<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let mut values = self.values();
        let at = values.iter().position(|kept| kept.is::<T>())?;
        values.remove(at).downcast().ok()
    }

    /// Whether nothing is kept.
    pub fn is_empty(&self) -> bool {
        self.values().is_empty()
    }

    fn values(&self) -> MutexGuard<'_, Values> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
