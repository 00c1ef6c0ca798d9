//! The end of a scope, as something to wait for.

use crate::profiler::model::EndPoint;
use crate::wait::{awaitable, delegate_completion};

/// The end of a [`Scope`](crate::Scope), for [`Track::wait_for`](crate::Track::wait_for).
///
/// It is also a [`Completion`](crate::Completion), unless the scope was captured: then waiting on the host is
/// [`CapturedEvent`](crate::ErrorKind::CapturedEvent).
#[derive(Clone, Debug)]
pub struct ScopeEnd {
    /// The id of the scope, for drawing an arrow from it. `None` if it gives no span.
    pub(crate) id: Option<u64>,
    pub(crate) point: EndPoint,
}

delegate_completion!(impl ScopeEnd, |end| &end.point);
awaitable!(impl ScopeEnd, impl &ScopeEnd);
