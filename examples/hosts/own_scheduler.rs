//! Drives the rules of a run from plain threads, with no engine, executor or runtime.
//!
//! `cargo run --example own_scheduler`

use std::error::Error;
use std::sync::mpsc;
use std::thread;

use datatask_core::{Outcome, StateMachine};

const STEPS: [&str; 5] = ["extract", "orders", "users", "invoices", "emails"];
const EDGES: [(&str, &str); 4] = [
    ("extract", "orders"),
    ("extract", "users"),
    ("orders", "invoices"),
    ("users", "emails"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let run = drive(|step| Outcome::exited(if step == "users" { 1 } else { 0 }))?;
    for step in STEPS {
        println!("{step}: {}", run.step_state(step).ok_or("no such step")?);
    }
    println!("the run {}", run.state());
    Ok(())
}

fn drive(work: fn(&str) -> Outcome) -> Result<StateMachine, Box<dyn Error>> {
    let mut run = StateMachine::new(STEPS, EDGES)?;
    let (report, reports) = mpsc::channel();
    while !run.state().is_final() {
        while let Some(step) = run.start_next() {
            let report = report.clone();
            thread::spawn(move || report.send((work(&step), step)).is_ok());
        }
        let (outcome, step) = reports.recv()?;
        run.finish(&step, outcome)?;
    }
    Ok(run)
}

#[test]
fn a_failure_blocks_its_own_branch_alone() {
    let run = drive(|step| Outcome::exited((step == "users").into())).unwrap();
    let states = STEPS.map(|step| run.step_state(step).unwrap().to_string());
    let expected = ["succeeded", "succeeded", "failed", "succeeded", "blocked"];
    assert_eq!(states, expected);
}
