//! Mirrors of Apache Kafka, the move to Kasen and away from it, and the guides to both.

mod carrying;
mod faults;
mod guides;
mod leaving;
mod moving;
mod reading;
mod sites;

use anyhow::Result;

use self::sites::{Release, Sites};
use super::Session;
use crate::jvm::Jars;

pub fn run(session: &mut Session) -> Result<()> {
    session.part("the guide to disaster recovery", guides::disaster_recovery);
    if !session.is_thorough_in("mirror") {
        return Ok(());
    }
    session.part("the guide to moving", guides::migrating);
    session.part("from Kafka 4.4", |session| {
        let jars = Jars::kafka()?;
        let mut sites = Sites::start(Release::Current, session.kasen_binary()?, &jars)?;
        carrying::users_and_acls(session, &sites)?;
        moving::run(session, &mut sites)?;
        leaving::run(session, sites)
    });
    session.part("from Kafka 2.8", |session| {
        let jars = Jars::kafka()?;
        let mut sites = Sites::start(Release::Old, session.kasen_binary()?, &jars)?;
        carrying::what_is_too_old(session, &sites)?;
        moving::run(session, &mut sites)
    });
    Ok(())
}
