use kasen_streams::{BoxError, MapStore, Processor, ProcessorContext, Timer, ValueStore};

use super::*;

/// Holds each value back by that many milliseconds. A negative one cancels, and 0 sets a wall-clock timer.
struct Delay {
    waiting: MapStore<u64, i64>,
    seen: ValueStore<u32>,
}

impl Processor<String, i64> for Delay {
    type Output = String;

    fn process(&self, context: &mut ProcessorContext<String, String>, value: i64) -> Result<(), BoxError> {
        let (seen, due) = (context.get(&self.seen)?.unwrap_or(0), context.time() + value.abs());
        context.set(&self.seen, Some(&(seen + 1)))?;
        if value == 0 {
            return context.set_timer(Timer::WallClock(context.wall_clock() + 1000));
        }
        context.set_entry(&self.waiting, &(due as u64), Some(&value).filter(|value| **value > 0))?;
        if value > 0 {
            context.set_timer(Timer::EventTime(due))
        } else {
            context.cancel_timer(Timer::EventTime(due))
        }
    }

    fn on_timer(&self, context: &mut ProcessorContext<String, String>, timer: Timer) -> Result<(), BoxError> {
        let Timer::EventTime(due) = timer else {
            let waiting = context.entries(&self.waiting)?;
            return context.emit(format!("{waiting:?}").replace(' ', ""));
        };
        let value = context.get_entry(&self.waiting, &(due as u64))?.ok_or("the entry is missing")?;
        context.set_entry(&self.waiting, &(due as u64), None)?;
        context.emit(format!("{value}@{due}/{}", context.event_time()))
    }
}

fn delaying() -> (TestDriver, kasen_streams::View<String, u32>) {
    driver(|builder| {
        let mut view = None;
        let delayed = builder.stream(&numbers("in")).process(|stores| {
            let seen = stores.value("seen");
            view = Some(stores.view(&seen));
            Delay { waiting: stores.map("waiting"), seen }
        });
        delayed.to(&Topic::new("out", Text, Text));
        view.unwrap()
    })
}

#[test]
fn event_timers_fire_in_order_once_each_unless_they_are_cancelled() {
    let (mut driver, seen) = delaying();
    send(
        &mut driver,
        "in",
        &[("a", 30, 0), ("b", 20, 0), ("a", 10, 0), ("a", 10, 0), ("b", 25, 0), ("b", -25, 0), ("c", 500, 9)],
    );
    assert_eq!(read(&mut driver, "out"), "");
    send(&mut driver, "in", &[("c", 500, 30)]);
    assert_eq!(read(&mut driver, "out"), "a=10@10/30 b=20@20/30 a=30@30/30");
    send(&mut driver, "in", &[("a", 1, 2)]);
    assert_eq!(read(&mut driver, "out"), "a=1@3/30", "one that is due already fires at once");
    assert_eq!(driver.get(&seen, &"a".into()).unwrap(), Some(4));
}

#[test]
fn wall_clock_timers_fire_without_records_and_see_only_their_own_key() {
    let (mut driver, _) = delaying();
    send(&mut driver, "in", &[("a", 300, 0), ("ab", 9, 0), ("a", 7, 0), ("a", 0, 0)]);
    driver.advance_wall_clock(ms(999)).unwrap();
    assert_eq!(read(&mut driver, "out"), "");
    driver.advance_wall_clock(ms(1)).unwrap();
    assert_eq!(read(&mut driver, "out"), "a=[(7,7),(300,300)]");
}
