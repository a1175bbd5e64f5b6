//! Kafka's rules for turning a Kerberos principal into a user's name.

use kasen_tls::rules::{JavaRegex, Replacement};
use regex::Regex;

use crate::SetupError;

pub const RULES: &str = "sasl.kerberos.principal.to.local.rules";

const SYNTAX: &str = concat!(
    r"^RULE:\[(?<parts>[0-9]+):(?<format>[^\]]*)\](\((?<filter>[^)]*)\))?",
    r"(s/(?<from>[^/]*)/(?<to>[^/]*)/(?<all>g)?)?/?(?<case>[LU])?$",
);

pub struct NameRules {
    rules: Vec<Rule>,
    pub default_realm: Option<String>,
}

enum Rule {
    Default,
    Custom(Box<Custom>),
}

struct Custom {
    /// How many a principal has before its realm.
    parts: usize,
    /// Text, each piece followed by the realm (0) or a part.
    format: Vec<(String, Option<usize>)>,
    filter: Option<JavaRegex>,
    substitution: Option<Substitution>,
    recase: fn(&str) -> String,
}

struct Substitution {
    from: JavaRegex,
    to: Replacement,
    is_global: bool,
}

impl NameRules {
    pub fn parse(list: &str) -> Result<NameRules, SetupError> {
        let syntax = Regex::new(SYNTAX).expect("the syntax is a valid pattern");
        let rule = |text: &str| match text {
            "DEFAULT" => Ok(Rule::Default),
            _ => Custom::parse(&syntax, text)
                .map(|custom| Rule::Custom(Box::new(custom)))
                .map_err(|problem| SetupError::new(RULES, format!("in {text:?}, {problem}"))),
        };
        let rules = list.split(',').map(str::trim).map(rule).collect::<Result<_, _>>()?;
        Ok(NameRules { rules, default_realm: None })
    }

    pub fn has_default(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, Rule::Default))
    }

    /// By the first rule that matches.
    pub fn user_of(&self, principal: &str) -> Result<String, String> {
        let (name, realm) = principal.split_once('@').ok_or("the principal has no realm")?;
        let fields: Vec<_> = [realm].into_iter().chain(name.split('/')).collect();
        if fields.len() > 3 || realm.contains(['/', '@']) {
            return Err("the principal is neither NAME@REALM nor NAME/HOST@REALM".into());
        }
        let apply = |rule: &Rule| match rule {
            Rule::Default => (self.default_realm.as_deref() == Some(realm)).then(|| fields[1].to_owned()),
            Rule::Custom(custom) => custom.apply(&fields),
        };
        match self.rules.iter().find_map(apply) {
            None => Err(format!("nothing in {RULES} matches the principal")),
            Some(user) if user.is_empty() || user.contains(['/', '@']) => {
                Err(format!("{RULES} gives {user:?}, but a user's name is not empty and has no / or @"))
            }
            Some(user) => Ok(user),
        }
    }
}

impl Custom {
    fn parse(syntax: &Regex, text: &str) -> Result<Custom, String> {
        let found = syntax.captures(text).ok_or(
            "the form is wrong; write DEFAULT or RULE:[PARTS:FORMAT](PATTERN)s/FROM/TO/g/L, with commas only \
             between rules",
        )?;
        let field = |name| found.name(name).map(|field| field.as_str());
        let parts = found["parts"].parse().map_err(|_| "the number of parts is too large; use 1 or 2")?;
        let substitution = |from| {
            let from = JavaRegex::new(from)?;
            check_groups(&found["to"], from.groups())?;
            let to = from.replacement(&found["to"])?;
            Ok::<_, String>(Substitution { from, to, is_global: field("all").is_some() })
        };
        Ok(Custom {
            parts,
            format: parse_format(&found["format"], parts)?,
            filter: field("filter").map(JavaRegex::new).transpose()?,
            substitution: field("from").map(substitution).transpose()?,
            recase: match field("case") {
                Some("L") => str::to_lowercase,
                Some(_) => str::to_uppercase,
                None => str::to_owned,
            },
        })
    }

    /// `fields` are the realm and then the parts.
    fn apply(&self, fields: &[&str]) -> Option<String> {
        if fields.len() - 1 != self.parts {
            return None;
        }
        let pieces = self
            .format
            .iter()
            .flat_map(|(text, index)| [text.as_str(), index.map_or("", |index| fields[index])]);
        let name: String = pieces.collect();
        if self.filter.as_ref().is_some_and(|filter| !filter.matches(&name)) {
            return None;
        }
        Some((self.recase)(&match &self.substitution {
            // The empty name is refused, where None would go on to the next rule.
            Some(Substitution { from, to, is_global }) => {
                from.replace(&name, to, *is_global).unwrap_or_default()
            }
            None => name,
        }))
    }
}

/// The rules for certificates take the number of a missing group as text, but here Kafka fails on it.
fn check_groups(replacement: &str, groups: usize) -> Result<(), String> {
    let mut rest = replacement.chars().peekable();
    while let Some(next) = rest.next() {
        match (next, rest.peek().and_then(|digit| digit.to_digit(10))) {
            ('\\', _) => drop(rest.next()),
            ('$', Some(group)) if group as usize >= groups => {
                return Err(format!("the pattern has no group {group}; add its parentheses"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn parse_format(format: &str, parts: usize) -> Result<Vec<(String, Option<usize>)>, String> {
    let (mut pieces, mut rest) = (Vec::new(), format);
    while let Some((text, after)) = rest.split_once('$') {
        rest = after.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let index = after[..after.len() - rest.len()].parse().ok().filter(|&index| index <= parts);
        let index = index.ok_or_else(|| format!("each $ in the format needs a number from 0 to {parts}"))?;
        pieces.push((text.to_owned(), Some(index)));
    }
    pieces.push((rest.to_owned(), None));
    Ok(pieces)
}
