//! The prompt: editing, history and completion.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::Result;
use kasen_sql::{functions, syntax};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use super::Session;

const HISTORY_FILE: &str = ".kasen_sql_history";
const HISTORY_ENTRIES: usize = 1000;
const HELP: &str = "End a statement with a semicolon. Tab completes names, Ctrl-R searches the history, Ctrl-C ends a \
                    query, and Ctrl-D or exit leaves.";

/// What the shell itself understands, without a semicolon too.
enum Order {
    Exit,
    Help,
    Clear,
}

fn order(input: &str) -> Option<Order> {
    match &*input.trim().trim_end_matches(';').to_lowercase() {
        "exit" | "quit" => Some(Order::Exit),
        "help" => Some(Order::Help),
        "clear" => Some(Order::Clear),
        _ => None,
    }
}

struct Words(BTreeSet<String>);

impl Words {
    fn with(names: Vec<String>) -> Words {
        let built_in = syntax::KEYWORDS
            .iter()
            .chain(syntax::RESERVED)
            .copied()
            .chain(functions::all().map(|it| it.name));
        // A name that needs quotes is typed by hand.
        let is_plain =
            |name: &String| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        Words(built_in.map(str::to_owned).chain(names.into_iter().filter(is_plain)).collect())
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..end].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let typed = line[start..end].to_uppercase();
        Ok((
            start,
            self.0.iter().filter(|word| !typed.is_empty() && word.starts_with(&typed)).cloned().collect(),
        ))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = order(context.input()).is_some() || syntax::ends_with_statement(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}

pub async fn run(mut session: Session) -> Result<()> {
    let config = Config::builder().auto_add_history(true).completion_type(CompletionType::List);
    let mut editor =
        Editor::<Words, FileHistory>::with_config(config.max_history_size(HISTORY_ENTRIES)?.build())?;
    editor.set_helper(Some(Words::with(session.names().await?)));
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    // A shell works without its history.
    history.iter().for_each(|path| _ = editor.load_history(path));
    writeln!(io::stdout(), "{HELP}")?;
    loop {
        let input = match editor.readline("kasen> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            input => input?,
        };
        history.iter().for_each(|path| _ = editor.append_history(path));
        match order(&input) {
            Some(Order::Exit) => return Ok(()),
            Some(Order::Help) => writeln!(io::stdout(), "{HELP}")?,
            Some(Order::Clear) => editor.clear_screen()?,
            None => tokio::select! {
                outcome = session.run(&input, 0) => outcome.or_else(|error| writeln!(io::stderr(), "error: {error:#}"))?,
                _ = tokio::signal::ctrl_c() => writeln!(io::stdout())?,
            },
        }
        if let Ok(names) = session.names().await {
            editor.set_helper(Some(Words::with(names)));
        }
    }
}
