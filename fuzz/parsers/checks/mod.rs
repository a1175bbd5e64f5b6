//! What must hold for any bytes at all. The fuzzer and the plain test both call this.

mod cluster;
mod damage;
mod databases;
mod logins;
mod partition;
mod schemas;
mod settings;
mod sql;
mod sql_values;
mod text;

/// It panics on a fault, and gives `None` for an input that the parser refuses.
type Check = fn(&[u8]) -> Option<()>;

pub struct Target {
    pub name: &'static str,
    /// By the letter that an input begins with.
    pub parsers: &'static [(u8, Check)],
}

pub const TARGETS: &[Target] = &[
    schemas::AVRO,
    cluster::TARGET,
    databases::TARGET,
    logins::TARGET,
    partition::TARGET,
    schemas::PROTOBUF,
    settings::TARGET,
    sql::TARGET,
    sql_values::TARGET,
    text::TARGET,
];

impl Target {
    /// Whether the input is accepted.
    pub fn check(&self, input: &[u8]) -> bool {
        let Some((first, rest)) = input.split_first() else { return false };
        self.parsers.iter().any(|(letter, check)| letter == first && check(rest).is_some())
    }
}

fn utf8(input: &[u8]) -> Option<&str> {
    str::from_utf8(input).ok()
}

/// The last is all that remains.
fn lines<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    Vec::from_iter(utf8(input)?.splitn(N, '\n')).try_into().ok()
}

/// The first line, and the bytes after it.
fn line(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|byte| *byte == b'\n')?;
    Some((utf8(&input[..end])?, &input[end + 1..]))
}

/// The item that the first byte stands for, where `a` is the first, and the bytes after it.
fn choose<'a, 'b, T>(items: &'a [T], input: &'b [u8]) -> Option<(&'a T, &'b [u8])> {
    let (first, rest) = input.split_first()?;
    Some((&items[usize::from(first.wrapping_sub(b'a')) % items.len()], rest))
}

/// As many bytes as the first one says, and those after them.
fn counted(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let (count, rest) = input.split_first()?;
    rest.split_at_checked(usize::from(*count))
}

/// In simulated time.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(work)
}
