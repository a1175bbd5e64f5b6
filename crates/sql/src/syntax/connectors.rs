//! Statements about connectors.

use super::ast::AboutConnectors;
use super::cursor::Parser;
use crate::Result;

const NAME: &str = "a connector's name";

impl Parser<'_> {
    pub(super) fn about_connectors(&mut self) -> Result<Option<AboutConnectors>> {
        let is_listing = self.sees(0, "SHOW") || self.sees(0, "LIST");
        let is_word = |ahead| self.sees(ahead, "CONNECTOR") || self.sees(ahead, "CONNECTORS");
        let has_kind = is_word(2) && (self.sees(1, "SOURCE") || self.sees(1, "SINK"));
        // A stream may be named CONNECTOR.
        let is_of_stream = self.sees(0, "DESCRIBE") && (!self.sees_name(2) || self.sees(2, "EXTENDED"));
        let has_verb = is_listing || ["CREATE", "DROP", "DESCRIBE"].iter().any(|verb| self.sees(0, verb));
        if !has_verb || is_of_stream || !(is_word(1) || has_kind) {
            return Ok(None);
        }
        let kinds = [("SOURCE", true), ("SINK", false)];
        Ok(Some(if self.accept("CREATE") {
            let is_source = self.choice(&kinds).ok_or_else(|| self.unexpected(""))?;
            self.expect("CONNECTOR")?;
            let (if_not_exists, name) = (self.accept("IF NOT EXISTS"), self.name(NAME)?);
            AboutConnectors::Create { name, is_source, if_not_exists, config: self.exact_properties()? }
        } else if self.accept("DROP CONNECTOR") {
            AboutConnectors::Drop { if_exists: self.accept("IF EXISTS"), name: self.name(NAME)? }
        } else if self.accept("DESCRIBE CONNECTOR") {
            AboutConnectors::Describe(self.name(NAME)?)
        } else if is_listing {
            self.skip();
            if self.accept("CONNECTOR PLUGINS") {
                return Ok(Some(AboutConnectors::Plugins));
            }
            let are_sources = self.choice(&kinds);
            self.expect("CONNECTORS").map(|()| AboutConnectors::List { are_sources })?
        } else {
            self.skip();
            return Err(self.unexpected("CONNECTOR"));
        }))
    }
}
