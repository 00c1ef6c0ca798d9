//! What a back end supplies for a piece of work.

use super::history::{Position, StreamHistory};
use crate::error::Result;
use std::sync::Arc;

/// A back end's view of one piece of work.
pub trait Source: Send + Sync {
    /// Asks once, without blocking and without disturbing other threads.
    fn query(&self) -> Result<bool>;

    /// Its position in an ordered stream, if it has a fixed one.
    fn position(&self) -> Option<(&StreamHistory, &Position)> {
        None
    }

    fn can_be_recorded_again(&self) -> bool {
        false
    }
}

pub trait Sealed {
    #[doc(hidden)]
    fn borrowed_source(&self) -> &dyn Source;
    /// Returns an `Arc` with no other holder.
    #[doc(hidden)]
    fn shared_source(&self) -> Arc<dyn Source>;
}
