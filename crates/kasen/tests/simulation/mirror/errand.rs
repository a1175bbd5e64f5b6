//! A client's task on a host of its own, which goes on while the faults are dealt.

use std::cell::Cell;
use std::rc::Rc;

use kasen_env::Env;
use kasen_env::sim::{Crash, Host};

use super::Pair;
use crate::logs;
use crate::run::Run;

pub struct Errand {
    name: &'static str,
    host: Host,
    is_done: Rc<Cell<bool>>,
}

impl Errand {
    pub fn is_done(&self) -> bool {
        self.is_done.get()
    }
}

pub(super) trait Task: AsyncFnOnce(&Pair, &Env) + 'static {}

impl<T: AsyncFnOnce(&Pair, &Env) + 'static> Task for T {}

impl Run {
    pub(super) fn begin(&mut self, name: &'static str, pair: &Rc<Pair>, task: impl Task) -> Errand {
        let host = self.world.add_host(name);
        self.launch(name, host, pair, task)
    }

    /// On the host that the network's faults reach.
    pub(super) fn begin_as_client(&mut self, pair: &Rc<Pair>, task: impl Task) -> Errand {
        self.launch(crate::clients::HOST, self.clients.clone(), pair, task)
    }

    fn launch(&mut self, name: &'static str, host: Host, pair: &Rc<Pair>, task: impl Task) -> Errand {
        let errand = Errand { name, host, is_done: Rc::default() };
        let (pair, env, is_done) = (pair.clone(), errand.host.env(), errand.is_done.clone());
        self.world.start(&errand.host, async move {
            logs::sign_as(name);
            task(&pair, &env).await;
            is_done.set(true);
        });
        errand
    }

    pub(super) fn perform(&mut self, name: &'static str, pair: &Rc<Pair>, task: impl Task) {
        let errand = self.begin(name, pair, task);
        self.finish(errand);
    }

    pub(super) fn finish(&mut self, errand: Errand) {
        self.expect(&format!("the {} to finish", errand.name), |_| errand.is_done());
        self.cancel(errand);
    }

    pub(super) fn cancel(&mut self, errand: Errand) {
        self.world.crash(&errand.host, Crash::Kill);
    }
}
