//! The scheduler's rules one by one, and then random interleavings of several queues.

use std::sync::Arc;
use std::time::Duration;

use opencl_sys::{
    CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_OUT_OF_RESOURCES, CL_QUEUED,
    CL_RUNNING, CL_SUBMITTED,
};
use proptest::prelude::*;
use proptest::sample::Index;

use super::fake::{FakeQueue, Part, Piece, dispatch};
use super::{Action, Constraints};
use crate::hw::DeviceLost;
use crate::sched::event::Event;
use crate::sched::timeslice::{LONGEST_UNWATCHED, TimeSlicer, WATCH_PERIOD};

fn queue() -> FakeQueue {
    FakeQueue::new(Some(TimeSlicer::new()))
}

fn with(constraints: Constraints) -> Part {
    let groups = 1;
    Part::Dispatch {
        groups,
        constraints,
    }
}

fn statuses<const N: usize>(events: &[Arc<Event>; N]) -> [i32; N] {
    events.each_ref().map(|event| event.status())
}

#[test]
fn dispatches_and_markers_share_a_batch_which_a_host_step_ends() {
    let (mut queue, one) = (queue(), dispatch(1));
    let events = [&[one][..], &[], &[one], &[Part::Host, one]].map(|it| queue.enqueue(it, vec![]));
    queue.settle();
    assert_eq!(
        statuses(&events),
        [CL_RUNNING, CL_SUBMITTED, CL_SUBMITTED, CL_QUEUED]
    );
    assert!(matches!(queue.drain(), Action::Idle));
    assert_eq!(queue.gpu.commands_by_batch(), [&[0, 2][..], &[3]]);
    assert_eq!(statuses(&events), [CL_COMPLETE; 4]);
}

#[test]
fn a_trailing_step_shares_a_batch_with_what_follows_it() {
    let mut queue = queue();
    (0..2).for_each(|_| drop(queue.enqueue(&[dispatch(1), Part::Trailing], vec![])));
    queue.drain();
    assert_eq!(queue.gpu.commands_by_batch(), [[0, 1]]);
    assert_eq!(queue.gpu.trailed, [((0, 1, 0), 2), ((1, 1, 0), 2)]);
}

#[test]
fn a_marker_does_not_keep_the_next_batch_off_the_gpu() {
    let mut queue = queue();
    for parts in [&[dispatch(1)][..], &[], &[dispatch(1)]] {
        queue.enqueue(parts, vec![]);
        queue.settle();
    }
    assert_eq!(queue.gpu.commands_by_batch(), [[0], [2]]);
}

#[test]
fn a_batch_ends_where_a_thread_waits() {
    let mut queue = queue();
    (0..3).for_each(|_| drop(queue.enqueue(&[dispatch(1)], vec![])));
    queue.scheduler.wait_targets = vec![2];
    queue.drain();
    assert_eq!(queue.gpu.commands_by_batch(), [&[0, 1][..], &[2]]);
}

#[test]
fn a_kernel_that_may_await_the_host_is_not_batched_behind_an_observed_event() {
    let awaits = with(Constraints {
        may_await_host: true,
        ..Constraints::default()
    });
    for (is_observed, batches) in [(false, 1), (true, 2)] {
        let mut queue = queue();
        let first = queue.enqueue(&[dispatch(1)], vec![]);
        if is_observed {
            first.add_dependent();
        }
        queue.enqueue(&[awaits], vec![]);
        queue.drain();
        assert_eq!(queue.gpu.batches.len(), batches);
    }
}

#[test]
fn a_preempted_batch_signals_its_fence_but_moves_the_timeline_only_past_what_ran() {
    let (mut producer, mut consumer) = (queue(), queue());
    let events = [1, 1].map(|groups| producer.enqueue(&[dispatch(groups)], vec![]));
    consumer.enqueue(&[dispatch(1)], vec![events[1].clone()]);
    producer.settle();
    producer.gpu.tick();
    producer.now += WATCH_PERIOD;
    producer.settle();
    producer.gpu.tick();
    assert!(producer.gpu.has_ended(0));
    producer.settle();
    assert_eq!(
        (producer.scheduler.retired(), events[0].status()),
        (1, CL_COMPLETE)
    );
    assert!(matches!(consumer.drain(), Action::Park(it) if Arc::ptr_eq(&it, &events[1])));

    producer.drain();
    assert_eq!(producer.gpu.commands_by_batch(), [&[0, 1][..], &[1]]);
    assert!(matches!(consumer.drain(), Action::Idle));
}

#[test]
fn without_a_slicer_a_slow_batch_is_left_alone() {
    let mut queue = FakeQueue::new(None);
    (0..3).for_each(|_| drop(queue.enqueue(&[dispatch(1)], vec![])));
    while let Action::WaitForGpu(limit) = queue.settle() {
        assert_eq!(limit, None);
        queue.gpu.tick();
        queue.now += Duration::from_secs(1);
    }
    assert_eq!(queue.gpu.commands_by_batch(), [[0, 1, 2]]);
}

fn short() -> Part {
    with(Constraints {
        forecast: Some(LONGEST_UNWATCHED / 2),
        ..Constraints::default()
    })
}

#[test]
fn a_gate_comes_only_after_work_that_may_have_taken_long() {
    let (short, unknown) = (short(), dispatch(1));
    for (parts, gates) in [
        (&[short, short][..], 0),
        (&[short, short, unknown], 0),
        (&[short; 5], 2),
        (&[unknown, short, unknown, unknown], 2),
    ] {
        let mut queue = queue();
        queue.enqueue(parts, vec![]);
        queue.drain();
        assert_eq!(queue.gpu.batches[0].gates(), gates, "{parts:?}");
    }
}

#[test]
fn without_gates_only_short_work_follows_an_observed_event_in_its_batch() {
    for (later, first_batch) in [(short(), &[0, 1, 2][..]), (dispatch(1), &[0])] {
        let mut queue = FakeQueue::new(None);
        queue.enqueue(&[dispatch(1)], vec![]).add_dependent();
        (0..3).for_each(|_| drop(queue.enqueue(&[later], vec![])));
        queue.drain();
        assert_eq!(queue.gpu.commands_by_batch()[0], first_batch);
    }
}

#[test]
fn a_failed_wait_list_fails_only_its_own_command_and_those_that_wait_for_it() {
    let (mut queue, gate) = (queue(), Event::user());
    let failed = queue.enqueue(&[dispatch(1)], vec![gate.clone()]);
    let dependent = queue.enqueue(&[dispatch(1)], vec![failed.clone()]);
    let unrelated = queue.enqueue(&[dispatch(1)], vec![]);
    assert!(matches!(queue.drain(), Action::Park(_)));
    gate.advance(-1, 0);
    queue.drain();
    let error = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    assert_eq!(
        statuses(&[failed, dependent, unrelated]),
        [error, error, CL_COMPLETE]
    );
    assert_eq!(queue.gpu.done, [(2, 0, 0)]);
}

#[test]
fn a_submission_that_lacks_memory_is_tried_again_with_one_dispatch() {
    let mut queue = queue();
    let events = [(); 3].map(|()| queue.enqueue(&[dispatch(1)], vec![]));
    queue.gpu.refusals = 5;
    queue.drain();
    assert_eq!(queue.now, Duration::from_millis(5));
    assert_eq!(queue.gpu.commands_by_batch(), [&[0][..], &[1, 2]]);
    assert_eq!(statuses(&events), [CL_COMPLETE; 3]);
}

#[test]
fn a_lack_of_memory_that_lasts_loses_the_context() {
    let mut queue = queue();
    let event = queue.enqueue(&[dispatch(1)], vec![]);
    queue.gpu.refusals = usize::MAX;
    queue.drain();
    assert_eq!(
        (queue.now, event.status()),
        (Duration::from_secs(10), CL_OUT_OF_RESOURCES)
    );
}

#[derive(Clone, Debug)]
enum Move {
    Enqueue(Vec<Part>, Vec<Index>),
    AddUserEvent,
    SetUserEvent(Index, bool),
    Poll,
    Tick,
    PassTime,
    Refuse(usize),
    WaitFor(u64),
    /// Another context's fault stops the hardware queue.
    Stop,
}

fn part() -> impl Strategy<Value = Part> {
    let sometimes = || prop::bool::weighted(0.15);
    let forecast = prop::option::of((1..5u32).prop_map(|it| LONGEST_UNWATCHED / it));
    let dispatch = (1..9u64, [(); 4].map(|()| sometimes()), forecast).prop_map(
        |(groups, [runs_alone, ends_batch, may_await_host, awaits_forecast], forecast)| {
            let constraints = Constraints {
                runs_alone,
                ends_batch,
                may_await_host,
                forecast,
                awaits_forecast,
                further_dispatches: 0,
            };
            Part::Dispatch {
                groups,
                constraints,
            }
        },
    );
    prop_oneof![1 => Just(Part::Host), 1 => Just(Part::Trailing), 1 => (0..3u64).prop_map(Part::Pause), 5 => dispatch]
}

fn a_move() -> impl Strategy<Value = Move> {
    let (parts, waits) = (
        prop::collection::vec(part(), 0..4),
        prop::collection::vec(any::<Index>(), 0..3),
    );
    prop_oneof![
        40 => (parts, waits).prop_map(|(parts, waits)| Move::Enqueue(parts, waits)),
        2 => Just(Move::AddUserEvent),
        8 => (any::<Index>(), prop::bool::weighted(0.8)).prop_map(|(it, ok)| Move::SetUserEvent(it, ok)),
        150 => Just(Move::Poll),
        100 => Just(Move::Tick),
        50 => Just(Move::PassTime),
        3 => (1..4usize).prop_map(Move::Refuse),
        3 => (0..20u64).prop_map(Move::WaitFor),
        1 => Just(Move::Stop),
    ]
}

struct Enqueued {
    queue: usize,
    pieces: Vec<Piece>,
    trailing: Vec<Piece>,
    waits: Vec<Arc<Event>>,
    event: Arc<Event>,
}

/// Several queues, and what their commands should come to.
struct World {
    queues: [FakeQueue; 3],
    commands: Vec<Enqueued>,
    user_events: Vec<Arc<Event>>,
}

impl World {
    fn make(&mut self, on: usize, next: Move) {
        let queue = &mut self.queues[on];
        match next {
            Move::Enqueue(parts, waits) => {
                let all = self
                    .commands
                    .iter()
                    .map(|it| &it.event)
                    .chain(&self.user_events);
                let all = Vec::from_iter(all.cloned());
                let waits = Vec::from_iter(waits.iter().map(|it| it.get(&all).clone()));
                let number = self.commands.iter().filter(|it| it.queue == on).count() as u64;
                let pieces = parts.iter().enumerate().flat_map(|(index, part)| {
                    let groups = match *part {
                        Part::Dispatch { groups, .. } => groups,
                        Part::Host => 1,
                        Part::Trailing | Part::Pause(_) => 0,
                    };
                    (0..groups).map(move |group| (number, index, group))
                });
                let trailing = (0..parts.len()).filter(|&it| matches!(parts[it], Part::Trailing));
                let (pieces, event) = (pieces.collect(), queue.enqueue(&parts, waits.clone()));
                self.commands.push(Enqueued {
                    queue: on,
                    pieces,
                    trailing: trailing.map(|index| (number, index, 0)).collect(),
                    waits,
                    event,
                });
            }
            Move::AddUserEvent => self.user_events.push(Event::user()),
            Move::SetUserEvent(which, succeeds) => {
                which
                    .get(&self.user_events)
                    .advance(if succeeds { CL_COMPLETE } else { -1 }, 0);
            }
            Move::Poll => drop(queue.poll()),
            Move::Tick => queue.gpu.tick(),
            Move::PassTime => queue.now += WATCH_PERIOD,
            Move::Refuse(times) => queue.gpu.refusals = times,
            Move::WaitFor(value) => queue.scheduler.wait_targets.push(value),
            Move::Stop => {
                let has_started = !queue.scheduler.started_dispatches(&queue.gpu).is_empty();
                queue.stop(DeviceLost::Violation, has_started || queue.gpu.is_lost);
            }
        }
    }

    /// No piece has run early, twice or out of order, and no event has completed early.
    fn check(&self) {
        for (index, queue) in self.queues.iter().enumerate() {
            let mut done = &queue.gpu.done[..];
            for command in self.commands.iter().filter(|it| it.queue == index) {
                let own = done
                    .iter()
                    .take_while(|it| command.pieces.contains(it))
                    .count();
                assert_eq!(done[..own], command.pieces[..own]);
                done = &done[own..];
                let status = command.event.status();
                assert!(own == command.pieces.len() || status != CL_COMPLETE);
                assert!(own == command.pieces.len() || done.is_empty() || status < CL_COMPLETE);
                for waited in command
                    .waits
                    .iter()
                    .filter(|_| own > 0 || status == CL_COMPLETE)
                {
                    let is_own = self
                        .commands
                        .iter()
                        .any(|it| it.queue == index && Arc::ptr_eq(&it.event, waited));
                    assert!(
                        waited.status() == CL_COMPLETE
                            || is_own && (!waited.has_ended() || queue.gpu.is_lost)
                    );
                }
                for piece in &command.trailing {
                    let runs = queue.gpu.trailed.iter().filter(|(it, _)| it == piece);
                    let runs = Vec::from_iter(runs.map(|&(_, done)| &queue.gpu.done[done..]));
                    assert!(runs.len() == 1 || runs.is_empty() && status != CL_COMPLETE);
                    assert!(runs.concat().iter().all(|later| later > piece));
                }
                let is_excused = command.waits.iter().any(|it| it.status() < CL_COMPLETE);
                assert!(status >= CL_COMPLETE || is_excused || queue.gpu.is_lost);
            }
            assert_eq!(done, []);
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn in_any_interleaving_each_command_runs_once_in_order_and_after_what_it_waits_for(
        moves in prop::collection::vec((0..3usize, a_move()), 50..600),
    ) {
        let slicers = [Some(TimeSlicer::new()), Some(TimeSlicer::new()), None];
        let mut world = World {
            queues: slicers.map(FakeQueue::new),
            commands: Vec::new(),
            user_events: vec![Event::user()],
        };
        world.user_events[0].advance(CL_COMPLETE, 0);
        for (on, next) in moves {
            let may_break_a_rule = matches!(next, Move::Poll | Move::Tick);
            world.make(on, next);
            if may_break_a_rule {
                world.check();
            }
        }
        for event in &world.user_events {
            event.advance(CL_COMPLETE, 0);
        }
        // Each round ends at least one command, unless the queues are deadlocked.
        for _ in 0..world.commands.len() {
            world.queues.iter_mut().for_each(|queue| drop(queue.drain()));
        }
        world.check();
        prop_assert!(world.commands.iter().all(|it| it.event.has_ended()));
    }
}
