use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{Instant, sleep, timeout};

use crate::reader::{MAX_READ_AHEAD, ReadBuffer};
use crate::{Budget, FrameError};

const MIB: usize = 1 << 20;
const HOUR: Duration = Duration::from_secs(3600);

struct Line {
    buffer: ReadBuffer,
    near: DuplexStream,
    far: DuplexStream,
}

impl Line {
    fn new(budget: &Arc<Budget>) -> Line {
        Line::of("alice", budget)
    }

    fn of(holder: &'static str, budget: &Arc<Budget>) -> Line {
        let (budget, (near, far)) = (budget.clone(), duplex(64 * MIB));
        let mut buffer = ReadBuffer::new(100 * MIB);
        buffer.lender = Some(Box::new(move |_| (budget.clone(), holder.into())));
        Line { buffer, near, far }
    }

    async fn with_frame(budget: &Arc<Budget>, declared: usize, sent: usize) -> Line {
        let mut line = Line::new(budget);
        line.send(declared, sent).await;
        line
    }

    async fn send(&mut self, declared: usize, sent: usize) {
        self.far.write_u32(declared as u32).await.unwrap();
        self.far.write_all(&vec![7; sent]).await.unwrap();
    }

    async fn read(&mut self) -> Result<usize, FrameError> {
        let length = self.buffer.read_frame(&mut self.near).await?.unwrap().len();
        self.buffer.finish_frame();
        Ok(length)
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_has_arrived_of_large_frames_is_counted() {
    let budget = Budget::new(64 * MIB);
    let mut small = Line::with_frame(&budget, MAX_READ_AHEAD / 2, MAX_READ_AHEAD / 2).await;
    small.read().await.unwrap();
    small.send(100 * MIB, 1000).await;
    assert!(timeout(HOUR, small.read()).await.is_err());
    assert_eq!(budget.lent_bytes(), 0);

    let mut large = Line::with_frame(&budget, 100 * MIB, 3 * MIB).await;
    assert!(timeout(HOUR, large.read()).await.is_err(), "a stall is borne while nobody waits");
    assert!((2 * MIB..6 * MIB).contains(&budget.lent_bytes()), "{}", budget.lent_bytes());
    drop(large);
    assert_eq!(budget.lent_bytes(), 0);
}

#[tokio::test(start_paused = true)]
async fn frames_that_together_exceed_the_budget_all_arrive_within_it() {
    for limit in [1, MIB, 3 * MIB] {
        let budget = &Budget::new(limit);
        let receive = |size: usize| async move {
            let mut line = Line::new(budget);
            for _ in 0..3 {
                line.send(size, size / 2).await;
                // The read is cancelled, as it is when a response becomes ready.
                assert!(timeout(Duration::from_millis(10), line.read()).await.is_err());
                line.far.write_all(&vec![7; size / 2]).await.unwrap();
                let frame = line.buffer.read_frame(&mut line.near).await.unwrap().unwrap();
                assert_eq!(frame.len(), size);
                assert!(budget.lent_bytes() <= limit + 2 * MIB, "{} of {limit}", budget.lent_bytes());
                line.buffer.finish_frame();
            }
        };
        timeout(HOUR, join_all((1..=8).map(|eighths| receive(eighths * MIB / 4)))).await.unwrap();
        assert_eq!((budget.lent_bytes(), budget.waiting(), budget.recalls()), (0, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_trickling_frame_gives_way_to_one_that_waits() {
    let budget = Budget::new(MIB);
    let Line { mut buffer, mut near, mut far } = Line::with_frame(&budget, 10 * MIB, 2 * MIB).await;
    tokio::spawn(async move {
        while far.write_u8(7).await.is_ok() {
            sleep(Duration::from_millis(100)).await;
        }
    });
    let trickler = tokio::spawn(async move { buffer.read_frame(&mut near).await });
    sleep(Duration::from_secs(60)).await;

    let start = Instant::now();
    assert_eq!(Line::with_frame(&budget, 1000, 1000).await.read().await.unwrap(), 1000);
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(Line::with_frame(&budget, 4 * MIB, 4 * MIB).await.read().await.unwrap(), 4 * MIB);
    assert!((4..=6).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());
    let outcome = trickler.await.unwrap();
    assert!(matches!(outcome, Err(FrameError::Io(error)) if error.kind() == ErrorKind::OutOfMemory));
    assert_eq!(budget.recalls(), 1);
}

#[tokio::test(start_paused = true)]
async fn spare_memory_is_kept_until_it_is_wanted_and_then_costs_no_connection() {
    let budget = Budget::new(3 * MIB);
    let mut idle = Line::with_frame(&budget, 2 * MIB, 2 * MIB).await;
    idle.read().await.unwrap();
    idle.send(1000, 500).await;
    assert!(timeout(HOUR, idle.read()).await.is_err());
    let kept = budget.lent_bytes();
    assert!(kept > MIB);

    let mut other = Line::with_frame(&budget, 4 * MIB, 3 * MIB).await;
    assert!(timeout(HOUR, join_all([other.read(), idle.read()])).await.is_err());
    drop(other);
    assert_eq!(budget.lent_bytes(), 0);
    idle.far.write_all(&[7; 500]).await.unwrap();
    assert_eq!(idle.read().await.unwrap(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_frame_counts_until_it_is_finished() {
    let budget = Budget::new(1);
    let mut busy = Line::with_frame(&budget, MIB, MIB).await;
    let _frame = busy.buffer.read_frame(&mut busy.near).await.unwrap();
    assert!(timeout(HOUR, busy.buffer.recalled()).await.is_err());

    let mut other = Line::with_frame(&budget, MIB, MIB).await;
    tokio::select! {
        _ = other.read() => panic!("there is no memory for it"),
        error = busy.buffer.recalled() => assert_eq!(error.kind(), ErrorKind::OutOfMemory),
    }
    assert!(other.read().now_or_never().is_none());
    busy.buffer.finish_frame();
    assert_eq!(other.read().await.unwrap(), MIB);
}

/// A hundred frames that never end, and want more than the budget.
async fn hoard(budget: &Arc<Budget>) {
    for _ in 0..100 {
        let mut line = Line::of("hoarder", budget);
        line.send(100 * MIB, MIB).await;
        tokio::spawn(async move { line.read().await });
    }
    sleep(Duration::from_millis(10)).await;
    assert!(budget.waiting() > 50);
}

#[tokio::test(start_paused = true)]
async fn one_holder_leaves_room_for_another() {
    let budget = Budget::new(16 * MIB);
    hoard(&budget).await;
    let (start, mut line) = (Instant::now(), Line::new(&budget));
    for _ in 0..10 {
        line.send(MIB, MIB).await;
        assert_eq!(line.read().await.unwrap(), MIB);
    }
    assert_eq!((start.elapsed(), budget.recalls()), (Duration::ZERO, 0));
}

#[tokio::test(start_paused = true)]
async fn the_largest_holder_gives_way_under_lasting_pressure() {
    let budget = &Budget::new(16 * MIB);
    hoard(budget).await;
    let start = Instant::now();
    let receive = |_| async move {
        let mut line = Line::new(budget);
        for _ in 0..10 {
            line.send(2 * MIB, 2 * MIB).await;
            assert_eq!(line.read().await.unwrap(), 2 * MIB);
        }
    };
    join_all((0..2).map(receive)).await;
    // The overdraft alone would let one frame through every five seconds.
    assert!(start.elapsed() < Duration::from_secs(30), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn long_back_pressure_cuts_off_neither_a_lone_holder_nor_equal_ones() {
    for holders in [["alice", "alice"], ["alice", "bob"]] {
        let budget = &Budget::new(4 * MIB);
        let receive = |number: usize| async move {
            let mut line = Line::of(holders[number % 2], budget);
            line.send(MIB, MIB / 2).await;
            assert!(timeout(Duration::from_millis(10), line.read()).await.is_err());
            line.far.write_all(&vec![7; MIB / 2]).await.unwrap();
            line.buffer.read_frame(&mut line.near).await.unwrap();
            sleep(Duration::from_millis(900)).await;
        };
        let start = Instant::now();
        join_all((0..40).map(receive)).await;
        assert!(start.elapsed() > Duration::from_secs(6), "{:?}", start.elapsed());
        assert_eq!((budget.lent_bytes(), budget.waiting(), budget.recalls()), (0, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn watching_for_a_close_does_not_fill_a_loan() {
    for is_paused in [true, false] {
        let budget = Budget::new(3 * MIB);
        let mut line = Line::with_frame(&budget, MIB, MIB).await;
        line.read().await.unwrap();
        line.send(MIB, MIB).await;
        let watch = async {
            if is_paused {
                drop(line.buffer.pause(&mut line.near).await);
            } else if line.buffer.await_frame(&mut line.near, MAX_READ_AHEAD).await {
                line.buffer.recalled().await;
            }
        };
        tokio::select! {
            biased;
            () = watch => panic!("it was recalled"),
            () = async { hoard(&budget).await; sleep(HOUR).await } => {}
        }
        assert_eq!(line.read().await.unwrap(), MIB);
    }
}
