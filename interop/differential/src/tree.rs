//! Any message as a tree of text, read from its `Debug` output, so that one walk serves all messages.

use std::fmt::Debug;

/// `Some` and other wrappers leave no trace.
pub enum Tree {
    Leaf(String),
    List(Vec<Tree>),
    Struct(Vec<(String, Tree)>),
}

impl Tree {
    pub fn of(value: &dyn Debug) -> Tree {
        let text = format!("{value:#?}");
        let mut lines = text.lines().map(|line| line.trim_start().trim_end_matches(','));
        let first = lines.next().unwrap_or_default();
        Tree::parse(first, &mut lines)
    }

    fn parse(first: &str, lines: &mut dyn Iterator<Item = &str>) -> Tree {
        if first == "[]" {
            return Tree::List(Vec::new());
        }
        let Some(opening) = first.chars().last().filter(|last| "{[(".contains(*last)) else {
            return Tree::Leaf(first.to_owned());
        };
        let mut children = Vec::new();
        while let Some(line) = lines.next().filter(|line| !["}", "]", ")"].contains(line)) {
            let (name, value) = line.split_once(": ").filter(|_| opening == '{').unwrap_or(("", line));
            children.push((name.to_owned(), Tree::parse(value, lines)));
        }
        match opening {
            '{' => Tree::Struct(children),
            '[' => Tree::List(children.into_iter().map(|(_, child)| child).collect()),
            _ => children.remove(0).1,
        }
    }

    /// The text of a struct's own field.
    pub fn field(&self, name: &str) -> Option<&str> {
        let Tree::Struct(fields) = self else { return None };
        fields.iter().find_map(|field| match field {
            (found, Tree::Leaf(text)) if found == name => Some(text.as_str()),
            _ => None,
        })
    }

    /// The name and text of every field, at any depth, that is not a list or a struct.
    pub fn scalar_fields(&self) -> Vec<(&str, &str)> {
        match self {
            Tree::Leaf(_) => Vec::new(),
            Tree::List(items) => items.iter().flat_map(Tree::scalar_fields).collect(),
            Tree::Struct(fields) => fields
                .iter()
                .flat_map(|(name, value)| match value {
                    Tree::Leaf(text) => vec![(name.as_str(), text.as_str())],
                    nested => nested.scalar_fields(),
                })
                .collect(),
        }
    }
}
