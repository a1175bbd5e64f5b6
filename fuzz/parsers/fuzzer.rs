//! One libFuzzer program for all the targets. `FUZZ_TARGET` chooses one, and `FUZZ_SECONDS` ends it.
//!
//! Its times are CPU time, where libFuzzer's own are the clock's: a busy machine must neither shorten a run nor make
//! an input look slow.

#![no_main]

mod checks;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, mem, process, ptr, thread};

use checks::{TARGETS, Target};
use nix::time::ClockId;
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

/// For one input of a few kilobytes.
const MAX_TIME: Duration = Duration::from_secs(20);
/// An allocation beyond it fails even if it is never touched, which libFuzzer would not notice.
const MAX_MEMORY_BYTES: u64 = 2 << 30;

static TARGET: OnceLock<&Target> = OnceLock::new();
static INPUTS: AtomicU64 = AtomicU64::new(0);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET.get_or_init(start).check(input);
    INPUTS.fetch_add(1, Ordering::Relaxed);
});

fn start() -> &'static Target {
    let name = env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a folder of fuzz/saved");
    let seconds =
        env::var("FUZZ_SECONDS").map_or(u64::MAX, |it| it.parse().expect("FUZZ_SECONDS is a number"));
    let limit = Some(MAX_MEMORY_BYTES);
    setrlimit(Resource::Data, Rlimit { current: limit, maximum: limit }).expect("a limit can be lowered");
    give_the_handler_a_stack();
    thread::spawn(move || watch(Duration::from_secs(seconds)));
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
}

/// Or libFuzzer could not save an input that overflows the stack.
#[expect(unsafe_code, reason = "no library has a safe form of these calls")]
fn give_the_handler_a_stack() {
    let stack = vec![0_u8; 1 << 20].leak();
    let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
    // SAFETY: the stack is never freed, zeros are a valid `sigaction`, and the handler stays libFuzzer's own.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        assert_eq!(libc::sigaltstack(&stack, ptr::null_mut()), 0);
        assert_eq!(libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action), 0);
        action.sa_flags |= libc::SA_ONSTACK;
        assert_eq!(libc::sigaction(libc::SIGSEGV, &action, ptr::null_mut()), 0);
    }
}

fn watch(budget: Duration) {
    let (mut inputs, mut since) = (0, Duration::ZERO);
    loop {
        thread::sleep(Duration::from_millis(200));
        let used =
            Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().expect("a process has a CPU clock"));
        let count = INPUTS.load(Ordering::Relaxed);
        if count != inputs {
            (inputs, since) = (count, used);
            if used >= budget {
                // libFuzzer finishes its input, and prints its totals.
                kill_process(getpid(), Signal::USR1).expect("a process may signal itself");
            }
        } else if used - since > MAX_TIME {
            eprintln!("one input has taken {MAX_TIME:?} of CPU time");
            // libFuzzer saves the input.
            process::abort();
        }
    }
}
