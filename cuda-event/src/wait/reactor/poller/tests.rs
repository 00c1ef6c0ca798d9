//! The reactor and its tasks, on one thread and a fake clock.

use super::{Poller, Reactor};
use crate::os::clock::Clock;
use crate::wait::pacing::fakes::{FakeClock, FakeWork, micros};
use crate::wait::pacing::{Source, StreamHistory, WaitPolicy};
use crate::wait::reactor::callback_thread::CallbackThread;
use crate::wait::reactor::entry::{Entry, Recipient};
use crate::wait::reactor::mailbox::{Mailbox, Message};
use crate::wait::reactor::race::Race;
use std::sync::Arc;
use std::sync::Mutex;
use std::task::{Wake, Waker};
use std::time::Duration;
use std::time::Instant;

const NEVER: Duration = Duration::from_secs(3600);

/// Notes when it is woken.
struct Task {
    clock: FakeClock,
    woken: Mutex<Vec<Instant>>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.woken.lock().unwrap().push(self.clock.now());
    }
}

/// What one await came to.
struct Awaited {
    late: Duration,
    end: Instant,
    woken: Vec<Instant>,
    /// The task's own poll saw the end, rather than the reactor's.
    saw_it_itself: bool,
}

struct World {
    reactor: &'static Reactor,
    poller: Poller<'static, FakeClock>,
    clock: FakeClock,
    stream: Arc<StreamHistory>,
}

impl World {
    fn new() -> Self {
        let reactor = &*Box::leak(Box::default());
        let clock = FakeClock::new();
        Self { reactor, poller: Poller::new(reactor, clock.clone()), clock, stream: Arc::default() }
    }

    fn work(&self, length: Duration) -> FakeWork {
        FakeWork::queue(&self.clock, &self.stream, self.clock.now() + length)
    }

    /// Registers a task that is never polled.
    fn pend(&self, work: FakeWork, policy: Option<WaitPolicy>) -> Arc<Mailbox> {
        let mailbox = Arc::<Mailbox>::default();
        let task = Recipient::Task { mailbox: mailbox.clone(), index: 0 };
        self.reactor.register(Entry::new(Arc::new(work), policy, task), self.clock.now());
        mailbox
    }

    fn sleep_then_round(&mut self) {
        let due = self.poller.next_due(&self.reactor.table.lock().unwrap()).expect("nobody waits");
        if due > self.clock.now() {
            self.clock.sleep(due - self.clock.now());
        }
        self.poller.run_round();
    }

    /// Returns the reactor's share of a core.
    fn run_for(&mut self, time: Duration) -> f64 {
        let began = self.clock.now();
        self.clock.reset();
        while self.clock.now() < began + time {
            self.sleep_then_round();
        }
        self.clock.read().cpu.div_duration_f64(self.clock.now() - began)
    }

    fn await_(&mut self, work: FakeWork, policy: Option<WaitPolicy>) -> Awaited {
        let task = Arc::new(Task { clock: self.clock.clone(), woken: Mutex::default() });
        let end = work.end;
        let waker = Waker::from(task.clone());
        let wakes = || task.woken.lock().unwrap().len();
        let sources: [Arc<dyn Source>; 1] = [Arc::new(work)];
        let mut race = Race::start(self.reactor, &sources, policy, &self.clock);
        loop {
            let polls = self.clock.read().polls;
            let seen = wakes();
            if race.poll(&sources, &waker, &mut self.clock).is_ready() {
                let late = self.clock.now().checked_duration_since(end).expect("it ended early");
                let woken = task.woken.lock().unwrap().clone();
                return Awaited {
                    late,
                    end,
                    woken,
                    saw_it_itself: self.clock.read().polls > polls,
                };
            }
            while wakes() == seen {
                self.sleep_then_round();
            }
        }
    }

    /// Awaits `step` until its length has been learned, and returns the last await.
    fn learned(&mut self, mut step: impl FnMut(&Self) -> FakeWork) -> Awaited {
        (0..20).map(|_| self.await_(step(self), None)).last().unwrap()
    }
}

fn has_ended(mailbox: &Mailbox) -> bool {
    matches!(mailbox.take(Waker::noop()), Some(Message::Ended(_)))
}

#[test]
fn work_that_is_nearly_due_is_handed_to_its_task() {
    let mut world = World::new();
    let first = world.await_(world.work(micros(5000)), None);
    assert!(!first.saw_it_itself && first.woken.len() == 1);
    let learned = world.learned(|world| world.work(micros(5000)));
    assert!(learned.saw_it_itself && learned.late <= micros(2), "{:?}", learned.late);
    assert!(learned.woken[0] + micros(20) < learned.end);
}

#[test]
fn a_task_is_not_woken_until_its_work_is_nearly_due() {
    let steady = World::new().learned(|world| world.work(micros(5000)));
    assert!(steady.end - steady.woken[0] < micros(200));
    let long = World::new().learned(|world| world.work(micros(50_000)));
    assert!(long.saw_it_itself && long.end - long.woken[0] < micros(500));
}

#[test]
fn a_backlog_of_steady_steps_is_slept_through() {
    let mut world = World::new();
    let _tasks: Vec<_> =
        (1..60).map(|step| world.pend(world.work(micros(5000 * step)), None)).collect();
    world.run_for(micros(20 * 5000));
    world.run_for(micros(20 * 5000));
    assert!(world.clock.read().polls < 20 * 14, "{}", world.clock.read().polls);
}

#[test]
fn the_reactor_takes_back_work_that_outlasts_its_window() {
    let mut world = World::new();
    world.learned(|world| world.work(micros(2000)));
    world.clock.reset();
    let overdue = world.await_(world.work(micros(9000)), None);
    assert!(!overdue.saw_it_itself && overdue.late < micros(120), "{:?}", overdue.late);
    assert!(world.clock.read().cpu < micros(2000));
}

#[test]
fn a_spinning_task_never_waits_for_the_reactor() {
    let mut world = World::new();
    let awaited = world.await_(world.work(micros(300)), Some(WaitPolicy::Spin));
    assert!(awaited.saw_it_itself && awaited.late <= micros(1));
}

#[test]
fn a_patient_waiter_ahead_does_not_delay_an_urgent_one() {
    for policy in [Some(WaitPolicy::Sleep), None] {
        let awaited = World::new().learned(|world| {
            let thread = CallbackThread::started().unwrap();
            let callback = Box::new(drop);
            let ahead = Arc::new(world.work(micros(5000)));
            let entry = Entry::new(ahead, policy, Recipient::Callback { thread, callback });
            world.reactor.register(entry, world.clock.now());
            world.work(micros(5020))
        });
        assert!(awaited.late <= micros(2), "{policy:?}: {:?}", awaited.late);
    }
}

#[test]
fn many_singles_delay_no_marker_and_take_a_fixed_share_of_a_core() {
    for size in [1000, 20_000] {
        let mut world = World::new();
        let end = world.clock.now() + Duration::from_millis(300);
        let single = |end| world.pend(FakeWork::single(&world.clock, end), None);
        let (first, _rest): (_, Vec<_>) =
            (single(end), (1..size).map(|_| single(end + NEVER)).collect());
        assert!(world.learned(|world| world.work(micros(5000))).late <= micros(2));
        assert!(world.run_for(end - world.clock.now() - micros(500)) < 0.25);
        assert!(!has_ended(&first));
        world.run_for(end - world.clock.now() + micros(5 * size));
        assert!(has_ended(&first));
    }
}

#[test]
fn a_new_single_is_prompt_beside_many() {
    let mut world = World::new();
    let single = |length| FakeWork::single(&world.clock, world.clock.now() + length);
    (0..20_000).for_each(|_| drop(world.pend(single(NEVER), None)));
    assert!(world.await_(single(micros(2000)), None).late < micros(100));
}

#[test]
fn many_streams_share_a_bounded_part_of_a_core() {
    let mut world = World::new();
    for _ in 0..2000 {
        world.pend(FakeWork::queue(&world.clock, &Arc::default(), world.clock.now() + NEVER), None);
    }
    world.run_for(micros(5000));
    assert!(world.run_for(micros(50_000)) < 0.4);
}

#[test]
fn finished_markers_are_retired_without_a_sleep_and_in_bounded_rounds() {
    let mut world = World::new();
    let waiting: Vec<_> = (0..1000).map(|_| world.pend(world.work(Duration::ZERO), None)).collect();
    let last = world.pend(world.work(NEVER), None);
    while !has_ended(&waiting[999]) {
        world.clock.reset();
        world.sleep_then_round();
        let round = world.clock.read();
        assert!(round.polls <= 32 && round.longest_sleep.is_zero());
    }
    assert!(waiting[..999].iter().all(|mailbox| has_ended(mailbox)) && !has_ended(&last));
}

#[test]
fn markers_that_were_recorded_at_the_same_time_are_both_polled() {
    let mut world = World::new();
    let mut inner = None;
    let outer = world.stream.enter(None, || {
        inner = Some(world.work(Duration::ZERO));
        Ok(())
    });
    world.pend(world.work(NEVER).at(outer.unwrap()), None);
    assert!(world.await_(inner.unwrap(), None).late < micros(10));
}

#[test]
fn the_first_ending_wins() {
    let mailbox = Mailbox::default();
    [1, 2].into_iter().for_each(|index| mailbox.post(Message::Ended(Ok(index))));
    assert!(matches!(mailbox.take(Waker::noop()), Some(Message::Ended(Ok(1)))));
}
