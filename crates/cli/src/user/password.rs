//! Reading a new password. It is never an argument, which other users of the machine could see.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use console::Term;
use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_BYTES: u64 = 4096;

/// From `file`, or else from standard input, which is prompted if it is a terminal.
pub fn read(user: &str, file: Option<&Path>) -> Result<String> {
    match file.filter(|path| *path != Path::new("-")) {
        Some(path) => File::open(path)
            .map_err(Into::into)
            .and_then(only_line)
            .with_context(|| format!("cannot take a password from {}", path.display())),
        None if io::stdin().is_terminal() => prompt(user),
        None => only_line(io::stdin()).context("cannot take a password from standard input"),
    }
}

fn prompt(user: &str) -> Result<String> {
    let terminal = Term::stderr();
    ensure!(terminal.is_term(), "cannot prompt while standard error is redirected; use --password-file");
    let ask = |question: &str| terminal.write_str(question).and_then(|()| terminal.read_secure_line());
    let password = ask(&format!("New password for {user}: "))?;
    ensure!(ask("Once more: ")? == password, "the two passwords differ; try again");
    Ok(password)
}

fn only_line(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    decoded.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it has more than {MAX_BYTES} bytes; give only the password");
    let text = String::from_utf8(bytes).ok().context("it is not text; save it as UTF-8")?;
    let password = text.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "it is empty; give the password on one line");
    ensure!(!password.contains(['\r', '\n']), "it has several lines; give only the password");
    Ok(password.to_owned())
}
