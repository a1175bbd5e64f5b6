//! Who sent a request, and how.

use std::net::SocketAddr;
use std::sync::Arc;

use kasen_wire::access::Principal;

use crate::Broker;
use crate::security::Identity;

pub struct Caller {
    pub broker: Arc<Broker>,
    /// In upper case.
    pub listener: Arc<str>,
    pub on_controller_listener: bool,
    pub peer: SocketAddr,
    pub client_id: String,
    pub version: i16,
    pub identity: Identity,
    /// A node's own request, which no quota counts.
    pub is_exempt: bool,
}

impl Caller {
    /// Anonymous, until it logs in.
    pub fn new(broker: &Arc<Broker>, listener: Arc<str>, peer: SocketAddr) -> Caller {
        let listeners = &broker.settings.listeners;
        Caller {
            broker: broker.clone(),
            on_controller_listener: listeners.iter().any(|own| own.is_controller && own.name == *listener),
            listener,
            peer,
            client_id: String::new(),
            version: 0,
            identity: Identity::new(Principal::anonymous(), &broker.settings),
            is_exempt: false,
        }
    }

    pub fn principal(&self) -> &Principal {
        &self.identity.principal
    }

    pub fn log_in_as(&mut self, principal: Principal) {
        self.identity = Identity::new(principal, &self.broker.settings);
    }
}
