//! Java's regular expressions and replacements, on an engine whose time is linear in the text.

use regex::bytes::{Captures, Regex};

#[derive(Clone, Debug)]
pub struct JavaRegex {
    anywhere: Regex,
    whole: Regex,
}

/// What a match is replaced by.
#[derive(Clone, Debug)]
pub struct Replacement(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Literal(char),
    Group(usize),
}

impl JavaRegex {
    /// The error says what is wrong with the pattern.
    pub fn new(pattern: &str) -> Result<JavaRegex, String> {
        let compile = |text: &str| {
            Regex::new(text).map_err(|error| {
                let report = error.to_string();
                let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!(
                    "the pattern {pattern:?} cannot be used ({cause}); write it without look-around, \
                     back-references and Unicode classes"
                )
            })
        };
        let translated = translate(pattern);
        Ok(JavaRegex { anywhere: compile(&translated)?, whole: compile(&format!(r"\A(?:{translated})\z"))? })
    }

    /// Whether all of `text` matches.
    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text.as_bytes())
    }

    /// How many there are, with the whole match as the first.
    pub fn groups(&self) -> usize {
        self.anywhere.captures_len()
    }

    /// Reads `$1`, `${name}` and backslash escapes. As in Kafka, a number that no group has is plain text.
    pub fn replacement(&self, text: &str) -> Result<Replacement, String> {
        let wrong = |cause: &str| format!("the replacement {text:?} {cause}");
        let (mut parts, mut rest) = (Vec::new(), text.chars());
        while let Some(next) = rest.next() {
            let after = rest.as_str();
            let (part, length) = match next {
                '\\' => {
                    (Part::Literal(rest.next().ok_or_else(|| wrong("ends in a backslash; double it"))?), 0)
                }
                '$' => {
                    self.reference(after).ok_or_else(|| wrong(r"has a $ that names no group; write \$"))?
                }
                literal => (Part::Literal(literal), 0),
            };
            rest = rest.as_str()[length..].chars();
            parts.push(part);
        }
        Ok(Replacement(parts))
    }

    /// What follows a `$`, and its length.
    fn reference(&self, text: &str) -> Option<(Part, usize)> {
        if let Some(braced) = text.strip_prefix('{') {
            let (name, _) = braced.split_once('}')?;
            let group = self.anywhere.capture_names().position(|known| known == Some(name))?;
            return Some((Part::Group(group), name.len() + 2));
        }
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        let group_of = |length: usize| {
            let group = text[..length].parse().ok().filter(|&group| group < self.groups())?;
            Some((Part::Group(group), length))
        };
        (digits > 0).then(|| (1..=digits).rev().find_map(group_of).unwrap_or((Part::Literal('$'), 0)))
    }

    /// Replaces the first match, or all. None if a group cuts a character in two, which only `(?i)` allows.
    pub fn replace(&self, text: &str, replacement: &Replacement, all: bool) -> Option<String> {
        let (mut result, mut copied, mut from) = (Vec::new(), 0, 0);
        // Unlike the engine's own loop, Java's finds an empty match right after another match.
        while let Some(groups) = self.anywhere.captures_at(text.as_bytes(), from) {
            let found = groups.get_match();
            result.extend(&text.as_bytes()[copied..found.start()]);
            replacement.expand(&groups, &mut result);
            copied = found.end();
            from = if found.is_empty() { text.ceil_char_boundary(copied + 1) } else { copied };
            if !all || found.start() == text.len() {
                break;
            }
        }
        result.extend(&text.as_bytes()[copied..]);
        String::from_utf8(result).ok()
    }
}

impl Replacement {
    fn expand(&self, groups: &Captures<'_>, result: &mut Vec<u8>) {
        for part in &self.0 {
            match *part {
                Part::Literal(literal) => result.extend(literal.encode_utf8(&mut [0; 4]).bytes()),
                Part::Group(group) => result.extend(groups.get(group).map_or(&[][..], |it| it.as_bytes())),
            }
        }
    }
}

/// Java's classes and case folding are ASCII, so none of this needs Unicode tables.
fn translate(pattern: &str) -> String {
    const POSIX_CLASSES: &str =
        "ASCII Alnum Alpha Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";
    const SAME_MEANING: &[(&str, &str)] = &[
        (r"\d", "[[:digit:]]"),
        (r"\D", "[[:^digit:]]"),
        (r"\s", "[[:space:]]"),
        (r"\S", "[[:^space:]]"),
        (r"\w", "[[:word:]]"),
        (r"\W", "[[:^word:]]"),
        (r"\b", r"(?-u:\b)"),
        (r"\B", r"(?-u:\B)"),
        (r"\Z", r"\z"),
        ("(?i)", "(?i-u)"),
        ("(?i:", "(?i-u:"),
    ];
    let (mut result, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let second = rest.chars().nth(1).filter(|_| first == '\\');
        let posix_class = rest.strip_prefix(r"\p{").and_then(|class| class.split_once('}'));
        let (translated, after) =
            if let Some((java, own)) = SAME_MEANING.iter().find(|it| rest.starts_with(it.0)) {
                (own.to_string(), &rest[java.len()..])
            } else if let Some((name, after)) =
                posix_class.filter(|it| POSIX_CLASSES.split(' ').any(|x| x == it.0))
            {
                (format!("[[:{}:]]", name.to_ascii_lowercase()), after)
            } else if let Some(quoted) = rest.strip_prefix(r"\Q") {
                let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
                (regex::escape(literal), after)
            } else if let Some(literal) = second.filter(|second| !second.is_ascii_alphanumeric()) {
                (regex::escape(&literal.to_string()), &rest[1 + literal.len_utf8()..])
            } else {
                (first.to_string(), &rest[first.len_utf8()..])
            };
        result += &translated;
        rest = after;
    }
    result
}
