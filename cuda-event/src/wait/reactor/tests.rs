//! The reactor's hand-offs, in every interleaving that loom finds.

use super::*;
use crate::wait::fakes::{FakeClock, FakeWork};
use loom::sync::Notify as Parker;
use loom::thread;
use std::task::{Wake, Waker};

struct Task(Parker);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

#[derive(Clone)]
struct World {
    reactor: Arc<Reactor>,
    clock: FakeClock,
    lane: Arc<crate::wait::StreamHistory>,
}

impl World {
    fn new() -> Self {
        Self { reactor: Arc::default(), clock: FakeClock::new(), lane: Arc::default() }
    }

    fn finished_work(&self) -> Arc<dyn Source> {
        Arc::new(FakeWork::queue(&self.clock, &self.lane, self.clock.now()))
    }

    fn register(&self, work: Arc<dyn Source>, slot: &Arc<Mailbox>, index: usize) -> Registration {
        self.reactor.register(work, None, Notify::Task(slot.clone(), index), self.clock.now())
    }

    fn serve_once(&self) {
        let mut jobs = Vec::new();
        self.reactor.next_jobs(&mut jobs, &self.clock);
        self.reactor.run_jobs(&mut jobs, &self.clock);
    }

    /// A lost wake-up leaves this asleep, which loom reports as a deadlock.
    fn serve_until_last_holder_of(&self, work: &Arc<dyn Source>) -> thread::JoinHandle<()> {
        let (world, work) = (self.clone(), Arc::downgrade(work));
        thread::spawn(move || {
            while work.strong_count() > 0 {
                world.serve_once();
            }
        })
    }

    fn assert_idle(&self) {
        assert_eq!(self.reactor.table.lock().unwrap().next_due(), None);
    }
}

fn ending(slot: &Mailbox) -> usize {
    let task = Arc::new(Task(Parker::new()));
    loop {
        match slot.take(&Waker::from(task.clone())) {
            Some(Message::Ended(index)) => return index.unwrap(),
            _ => task.0.wait(),
        }
    }
}

#[test]
fn registering_wakes_the_reactor_and_an_ending_wakes_the_task() {
    loom::model(|| {
        let (world, slot) = (World::new(), Arc::default());
        let work = world.finished_work();
        let reactor = world.serve_until_last_holder_of(&work);
        world.register(work, &slot, 7);
        assert_eq!(ending(&slot), 7);
        reactor.join().unwrap();
        world.assert_idle();
    });
}

#[test]
fn cancelling_the_oldest_mid_poll_strands_no_later_marker() {
    loom::model(|| {
        let (world, cancelled, slot) = (World::new(), Arc::default(), Arc::default());
        let never = world.clock.now() + Duration::from_secs(1);
        let oldest = world.register(
            Arc::new(FakeWork::queue(&world.clock, &world.lane, never)),
            &cancelled,
            0,
        );
        let later = world.finished_work();
        let poller = world.clone();
        world.register(later, &slot, 1);
        let first_poll = thread::spawn(move || poller.serve_once());
        world.reactor.cancel(oldest, world.clock.now());
        first_poll.join().unwrap();
        let due = world.reactor.table.lock().unwrap().next_due();
        if let Some(due) = due {
            assert!(due <= world.clock.now());
            world.serve_once();
        }
        assert_eq!((ending(&slot), Arc::strong_count(&cancelled)), (1, 1));
        world.assert_idle();
    });
}

#[test]
fn a_marker_registered_while_its_stream_is_being_polled_is_served() {
    loom::model(|| {
        let (world, first, second) = (World::new(), Arc::default(), Arc::default());
        let early = world.register(world.finished_work(), &first, 0);
        let work = world.finished_work();
        let reactor = world.serve_until_last_holder_of(&work);
        world.register(work, &second, 1);
        world.reactor.cancel(early, world.clock.now());
        assert_eq!(ending(&second), 1);
        reactor.join().unwrap();
        world.assert_idle();
    });
}

#[test]
fn the_first_ending_wins() {
    loom::model(|| {
        let slot = Arc::<Mailbox>::default();
        slot.post(Message::Ended(Ok(1)));
        slot.post(Message::Ended(Ok(2)));
        assert_eq!(ending(&slot), 1);
    });
}

#[test]
fn a_marker_is_paced_by_its_most_urgent_waiter() {
    loom::model(|| {
        let (world, mut jobs) = (World::new(), Vec::new());
        let work = world.finished_work();
        for policy in [Some(WaitPolicy::Sleep), None, Some(WaitPolicy::Sleep)] {
            world.reactor.register(
                work.clone(),
                policy,
                Notify::Task(Arc::default(), 0),
                world.clock.now(),
            );
        }
        world.reactor.next_jobs(&mut jobs, &world.clock);
        assert_eq!(jobs.iter().map(|job| job.policy).collect::<Vec<_>>(), [None]);
    });
}
