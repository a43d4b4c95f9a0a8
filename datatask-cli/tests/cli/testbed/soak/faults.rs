//! Two replicas, and what befalls them.

use std::fmt;
use std::ops::Range;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::database::Database;
use crate::serve::Server;
use crate::support::eventually;
use crate::testbed::{Bed, TESTBED, stdout, testbed_env};

const LEASE_MS: u64 = 1500;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// `kill -9` of a replica, which is then started again.
    Kill,
    /// A replica stands still for longer than its lease, and then goes on as if it had its runs.
    Freeze,
    StoreCrash,
    /// Docker's daemon is killed, or the cluster's API is cut off.
    ApiOutage,
}

impl Fault {
    pub const KILLS_A_DECK: usize = 20;

    pub fn deck(random: &mut fastrand::Rng) -> Vec<Self> {
        let mut deck = vec![Self::Kill; Self::KILLS_A_DECK];
        deck.extend([Self::Freeze, Self::StoreCrash, Self::ApiOutage]);
        random.shuffle(&mut deck);
        deck
    }
}

pub struct Replicas<'a> {
    pub bed: &'a Bed,
    pub database: &'a Database,
    pub api_outages: Vec<Range<DateTime<Utc>>>,
    pub store_outages: Vec<Range<DateTime<Utc>>>,
    options: String,
    servers: [Server; 2],
    random: fastrand::Rng,
    suffered: Vec<Fault>,
    /// What those that were killed had written.
    last_words: String,
}

impl<'a> Replicas<'a> {
    pub fn start(bed: &'a Bed, database: &'a Database, random: fastrand::Rng) -> Self {
        let mut options = format!("--config datatask.yaml --lease {LEASE_MS}ms");
        options += &format!(" --state {}", database.url());
        if bed.executor == "docker" {
            options += " --secrets .secrets";
        }
        Self {
            bed,
            database,
            api_outages: Vec::new(),
            store_outages: Vec::new(),
            servers: [(); 2].map(|()| Server::start(&bed.project, &options)),
            options,
            random,
            suffered: Vec::new(),
            last_words: String::new(),
        }
    }

    pub fn any(&mut self) -> &Server {
        &self.servers[self.random.usize(..2)]
    }

    pub fn count(&self, fault: Fault) -> usize {
        self.suffered.iter().filter(|it| **it == fault).count()
    }

    /// All that any replica has written to standard error.
    pub fn output(&mut self) -> String {
        let living = self.servers.iter_mut().map(|it| it.process.so_far().err);
        living.fold(self.last_words.clone(), |all, more| all + &more)
    }

    /// Returns once both replicas are well again.
    pub fn suffer(&mut self, fault: Fault) {
        let victim = self.random.usize(..2);
        match fault {
            Fault::Kill => self.kill(victim),
            Fault::Freeze => {
                self.servers[victim].process.signal("STOP");
                sleep(Duration::from_millis(LEASE_MS + self.random.u64(500..3000)));
                self.servers[victim].process.signal("CONT");
            }
            Fault::StoreCrash => {
                let began = Utc::now();
                self.database.control("crash");
                self.pass_outage(victim);
                self.database.control("up");
                self.store_outages.push(began..Utc::now());
            }
            Fault::ApiOutage => self.cut_api_off(victim),
        }
        if self.servers[victim].process.has_ended() {
            self.servers[victim] = Server::start(&self.bed.project, &self.options);
        }
        for server in &mut self.servers {
            assert!(!server.process.has_ended(), "{:?}", server.process.so_far());
            let is_well = || server.get("/healthz").starts_with("200");
            eventually("a replica was well again", is_well);
        }
        self.suffered.push(fault);
    }

    fn kill(&mut self, victim: usize) {
        let process = &mut self.servers[victim].process;
        assert!(!process.has_ended(), "{:?}", process.so_far());
        process.kill();
        self.last_words += &process.so_far().err;
    }

    /// Half of the time, a replica dies with whatever it could not store or do meanwhile.
    fn pass_outage(&mut self, victim: usize) {
        sleep(Duration::from_millis(self.random.u64(0..4000)));
        if self.random.bool() {
            self.kill(victim);
        }
    }

    fn cut_api_off(&mut self, victim: usize) {
        let (daemon, probe) = match self.bed.executor {
            "docker" => ("dockerd", ["docker", "info"]),
            _ => ("api-proxy", ["kubectl", "version"]),
        };
        let began = Utc::now();
        stdout(Command::new(TESTBED).args(["stop", daemon]));
        self.pass_outage(victim);
        stdout(Command::new(TESTBED).args(["start", daemon]));
        let mut command = Command::new("env");
        command.envs(testbed_env()).args(probe);
        eventually("the API was back", || {
            command.output().unwrap().status.success()
        });
        self.api_outages.push(began..Utc::now());
    }
}

impl fmt::Display for Replicas<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} kills, {} freezes, {} crashes of the store, {} outages of the API",
            self.count(Fault::Kill),
            self.count(Fault::Freeze),
            self.count(Fault::StoreCrash),
            self.count(Fault::ApiOutage),
        )
    }
}
