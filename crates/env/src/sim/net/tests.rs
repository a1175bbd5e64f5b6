use std::cell::RefCell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use crate::Env;
use crate::sim::{Crash, Host, Route, Trace, World};

const PORT: u16 = 7;
const SECOND: Duration = Duration::from_secs(1);

/// A server that echoes, and a client that keeps asking it and notes how each call went.
struct Echo {
    world: World,
    server: Host,
    client: Host,
    outcomes: Rc<RefCell<Vec<Result<(), ErrorKind>>>>,
}

impl Echo {
    fn start() -> Echo {
        let mut world = World::new(1, Duration::from_millis(5), &Trace::default());
        world.network.set_max_latency(Duration::from_millis(20));
        let (server, client) = (world.add_host("server"), world.add_host("client"));
        let outcomes = Rc::new(RefCell::new(Vec::new()));
        world.start(&server, serve(server.env()));
        let (env, noted) = (client.env(), Rc::clone(&outcomes));
        world.start(&client, async move {
            loop {
                let outcome = converse(&env, || noted.borrow_mut().push(Ok(()))).await;
                noted.borrow_mut().push(outcome.map_err(|error| error.kind()));
            }
        });
        let mut echo = Echo { world, server, client, outcomes };
        assert_eq!(echo.outcomes_within(SECOND), [Ok(())]);
        echo
    }

    /// Without repeats.
    fn outcomes_within(&mut self, duration: Duration) -> Vec<Result<(), ErrorKind>> {
        let end = self.world.elapsed() + duration;
        while self.world.elapsed() < end {
            self.world.step();
        }
        let mut outcomes = self.outcomes.take();
        outcomes.dedup();
        outcomes
    }

    fn errors_within(&mut self, duration: Duration) -> Vec<ErrorKind> {
        self.outcomes_within(duration).into_iter().filter_map(Result::err).collect()
    }
}

async fn serve(env: Env) {
    let listener = env.net.listen("", PORT).await.unwrap();
    loop {
        let socket = (listener.accept().await.unwrap().attach)().unwrap();
        let (mut reader, mut writer) = tokio::io::split(socket);
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    }
}

async fn converse(env: &Env, on_echo: impl Fn()) -> std::io::Result<()> {
    let mut socket = timeout(SECOND * 2, env.net.connect("server", PORT)).await??;
    loop {
        let (question, mut answer) = (env.random.bytes::<100>(), [0; 100]);
        socket.write_all(&question).await?;
        timeout(SECOND * 2, socket.read_exact(&mut answer)).await??;
        assert_eq!(answer, question);
        on_echo();
    }
}

#[test]
fn a_killed_process_refuses_and_a_host_without_power_is_silent() {
    let mut echo = Echo::start();
    echo.world.crash(&echo.server, Crash::Kill);
    assert_eq!(echo.errors_within(SECOND).last(), Some(&ErrorKind::ConnectionRefused));

    echo.world.start(&echo.server, serve(echo.server.env()));
    assert_eq!(echo.outcomes_within(SECOND).last(), Some(&Ok(())));
    echo.world.crash(&echo.server, Crash::PowerLoss);
    assert_eq!(echo.errors_within(SECOND * 5), [ErrorKind::TimedOut]);
}

#[test]
fn a_cut_loses_nothing_and_spares_other_ports() {
    let mut echo = Echo::start();
    let route = Route::new(&echo.server, &echo.client);
    echo.world.network.cut(route.port(PORT + 1), Duration::MAX);
    echo.world.network.cut(route, SECOND);
    // An echo may have arrived already.
    echo.outcomes_within(SECOND / 100);
    assert_eq!(echo.outcomes_within(SECOND / 2), []);
    assert_eq!(echo.outcomes_within(SECOND), [Ok(())]);
}

#[test]
fn a_new_connection_overtakes_a_stalled_one() {
    let mut echo = Echo::start();
    echo.world.network.stall(Route::new(&echo.client, &echo.server), Duration::MAX);
    assert!(echo.outcomes_within(SECOND * 3).ends_with(&[Err(ErrorKind::TimedOut), Ok(())]));
}

#[test]
fn a_paused_process_runs_nothing_and_then_finds_that_time_has_passed() {
    let mut world = World::new(1, Duration::from_millis(5), &Trace::default());
    let [sleeper, watcher] = ["sleeper", "watcher"].map(|name| world.add_host(name));
    let slept = Rc::new(RefCell::new(None));
    let noted = Rc::clone(&slept);
    world.start(&sleeper, async move {
        let start = Instant::now();
        sleep(SECOND).await;
        noted.replace(Some(start.elapsed()));
    });
    world.step();
    world.pause(&sleeper);
    world.run(&watcher, SECOND * 4, async { sleep(SECOND * 3).await });
    assert_eq!(slept.take(), None);
    world.resume(&sleeper);
    world.step();
    assert!(slept.take() > Some(SECOND * 3));
}
