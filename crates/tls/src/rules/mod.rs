//! Rules that turn a certificate's subject into a user's name.

mod java_regex;

pub use java_regex::{JavaRegex, Replacement};

/// A value of `ssl.principal.mapping.rules`. The first rule that matches the whole subject applies.
#[derive(Clone, Debug)]
pub struct MappingRules(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Replace { pattern: JavaRegex, replacement: Replacement, change_case: fn(&str) -> String },
}

impl MappingRules {
    /// Reads `DEFAULT` and `RULE:pattern/replacement/[LU]`, separated by commas.
    pub fn parse(text: &str) -> Result<MappingRules, String> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let malformed = || format!("{rest:?} is neither DEFAULT nor RULE:pattern/replacement/[LU]");
            let after = if let Some(rule) = rest.strip_prefix("RULE:") {
                let (pattern, after) = split_at_slash(rule).ok_or_else(malformed)?;
                let (replacement, after) = split_at_slash(after).ok_or_else(malformed)?;
                let pattern = JavaRegex::new(pattern)?;
                let change_case = match after.chars().next() {
                    Some('L') => str::to_lowercase,
                    Some('U') => str::to_uppercase,
                    _ => str::to_owned,
                };
                rules.push(Rule::Replace {
                    replacement: pattern.replacement(replacement)?,
                    pattern,
                    change_case,
                });
                // Kafka passes over whatever else stands before the comma.
                after.split_once(',').map_or("", |(_, after)| after)
            } else {
                let (word, after) = rest.split_once(',').unwrap_or((rest, ""));
                match word.trim_end() {
                    "DEFAULT" => rules.push(Rule::Default),
                    "" => {}
                    _ => return Err(malformed()),
                }
                after
            };
            rest = after.trim_start();
        }
        Ok(MappingRules(rules))
    }

    /// None if no rule matches.
    pub fn apply(&self, subject: &str) -> Option<String> {
        for rule in &self.0 {
            match rule {
                Rule::Default => return Some(subject.to_owned()),
                Rule::Replace { pattern, replacement, change_case } if pattern.matches(subject) => {
                    return pattern.replace(subject, replacement, true).map(|name| change_case(&name));
                }
                Rule::Replace { .. } => {}
            }
        }
        None
    }
}

/// At the first slash that no backslash escapes.
fn split_at_slash(text: &str) -> Option<(&str, &str)> {
    let mut is_escaped = false;
    text.split_once(|next| {
        let is_slash = next == '/' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        is_slash
    })
}
