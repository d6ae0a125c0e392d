//! Routes a request for a front end, with the result either in one piece or as a stream of events.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::recording::Recording;
use super::{Admission, Principal, SelectedAgents, Service, ServiceError};
use crate::json::Invalid;
use crate::outbound::{IdempotencyKey, Trace};
use crate::routing::{
    Effects, EventReceiver, EventSender, Outcome, Request, RequestContext, RouteError, RouteEvent,
    RouteRequest,
};
use crate::store::Store;

/// Routers may be each other's agents, but nesting this deep can only be a loop.
const MAX_HOPS: u16 = 8;

/// What a front end knows about a request to route, apart from its content.
pub(crate) struct Arrival {
    /// The unique id that the reply and the decision log show.
    pub id: String,
    /// When the request began to arrive. Its timeout counts from then.
    pub started: Instant,
    pub trace: Trace,
    pub principal: Principal,
    pub admission: Admission,
    pub selected: Arc<SelectedAgents>,
    /// A request with a key must have claimed its stored run before it is routed.
    pub idempotency_key: Option<IdempotencyKey>,
    pub effects: Arc<Effects>,
}

impl Arrival {
    /// Sets the request's deadline, makes its stored run erasable, and refuses a request that has looped.
    async fn begin(
        self,
        request: &Request,
        store: &Store,
    ) -> Result<(RequestContext, Admission), ServiceError> {
        if self.trace.hops >= MAX_HOPS {
            return Err(ServiceError::RoutingLoop);
        }
        self.admission.take_slot()?;
        let id = request.conversation_id.as_deref();
        if self.idempotency_key.is_some() {
            let user = store.user_digest(request.context.as_ref());
            if id.is_some() || !user.is_empty() {
                Box::pin(store.attribute_run(&self.id, id.unwrap_or_default(), &user)).await?;
            }
        }
        let origin = store.origin(self.principal.name(), id, request.context.as_ref());
        let context = RequestContext {
            id: self.id,
            owner: Arc::clone(self.principal.name()),
            origin,
            scope: self.principal.scope().clone(),
            started: self.started,
            deadline: self.started + request.settings.timeout(),
            trace: self.trace,
            lease: self.admission.lease.clone(),
            idempotency_key: self.idempotency_key,
            effects: self.effects,
        };
        Ok((context, self.admission))
    }
}

/// The events of a request that is being routed. Dropping this cancels the request.
pub(crate) struct RouteStream {
    first: RouteEvent,
    rest: EventReceiver,
    task: AbortOnDropHandle<()>,
}

impl RouteStream {
    /// The first event is the decision, and the last is the end.
    pub(crate) fn into_stream(self) -> impl Stream<Item = RouteEvent> + Send + 'static {
        let rest = stream::unfold((self.rest, self.task), async |(mut rest, task)| {
            Some((rest.next().await?, (rest, task)))
        });
        stream::iter([self.first]).chain(rest)
    }
}

impl Service {
    /// Checks a request, and reports all of its errors at once.
    pub(crate) fn validate(&self, request: RouteRequest) -> Result<Request, Invalid> {
        self.router.validate(request)
    }

    pub(crate) fn check_router(&self, name: Option<&str>) -> Result<(), Invalid> {
        self.router.settings_of(name).map(drop)
    }

    /// Routes a request on the caller's task. Dropping the future cancels it.
    pub(crate) async fn route(
        &self,
        arrival: Arrival,
        request: &Request,
    ) -> Result<Outcome, ServiceError> {
        let selected = Arc::clone(&arrival.selected);
        let (context, _admission) = arrival.begin(request, &self.shared.store).await?;
        Ok(self.run(request, &context, &selected, None).await?)
    }

    /// Routes a request on a task of its own, so that its deadline holds however slowly the events
    /// are read. This waits for the decision, so a request that gets none is a plain error.
    pub(crate) async fn route_stream(
        self: &Arc<Self>,
        arrival: Arrival,
        request: Request,
    ) -> Result<RouteStream, ServiceError> {
        let selected = Arc::clone(&arrival.selected);
        let selected_at_end = Arc::clone(&selected);
        let (context, admission) = arrival.begin(&request, &self.shared.store).await?;
        let (sender, mut receiver) = EventSender::channel();
        let service = Arc::clone(self);
        let routing = async move {
            let events = Some(Arc::clone(&sender));
            let result = (service.run(&request, &context, &selected_at_end, events)).await;
            drop(admission);
            sender.send(RouteEvent::End(Box::new(result)));
        };
        let task = AbortOnDropHandle::new(tokio::spawn(routing.in_current_span()));
        let first = match receiver.next().await.ok_or(ServiceError::Internal)? {
            RouteEvent::End(result) => RouteEvent::End(Box::new(Ok((*result)?))),
            event => event,
        };
        // If the client disconnects, its log line is written before the task has ended.
        if let RouteEvent::Decision(decision) = &first {
            selected.set_once(decision);
        }
        Ok(RouteStream {
            first,
            rest: receiver,
            task,
        })
    }

    async fn run(
        &self,
        request: &Request,
        context: &RequestContext,
        selected: &SelectedAgents,
        events: Option<Arc<EventSender>>,
    ) -> Result<Outcome, RouteError> {
        let mut recording = Recording::begin(self, request, context, selected);
        let progress = &mut recording.progress;
        // Boxed, because each layer above would otherwise copy this large future.
        let result = Box::pin(self.router.run(request, context, progress, events)).await;
        recording.finish(&result);
        result
    }
}
