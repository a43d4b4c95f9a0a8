//! A check for each of the promises in `docs/promises.md`, in their order.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DurationRound, TimeDelta};
use serde_json::Value;

use super::PASSWORD;
use super::evidence::{Attempt, Evidence, Run, Step};
use super::team::{SCHEDULED, backfilled, day};

type Checked = Result<(), String>;

struct Promise {
    check: fn(&Evidence) -> Checked,
    /// Makes sound evidence show the promise broken.
    spoil: fn(&mut Evidence),
}

macro_rules! ensure {
    ($holds:expr, $($why:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($why)+));
        }
    };
}

const PROMISES: [Promise; 13] = [
    Promise {
        check: order,
        spoil: |it| attempt_of(it, "docs").seen.starts = vec![0],
    },
    Promise {
        check: no_attempt_starts_twice,
        spoil: |it| attempt_of(it, "land").seen.starts.push(0),
    },
    Promise {
        check: only_the_engine_retries,
        spoil: |it| attempt_of(it, "land").number += 1,
    },
    Promise {
        check: nothing_hangs_unexplained,
        spoil: |it| it.runs[0].state = "running".into(),
    },
    Promise {
        check: ended_means_ended,
        spoil: |it| it.ended[0].state = "cancelled".into(),
    },
    Promise {
        check: one_tick_one_run,
        spoil: |it| it.ticks.end += TimeDelta::minutes(1),
    },
    Promise {
        check: one_owner,
        spoil: |it| it.runs[0].events.extend_from_within(..),
    },
    Promise {
        check: logs_are_kept,
        spoil: |it| attempt_of(it, "land").log.extend_from_within(5..6),
    },
    Promise {
        check: same_bytes,
        spoil: |it| attempt_of(it, "land").log[0].push(' '),
    },
    Promise {
        check: secrets_are_references,
        spoil: |it| it.text += PASSWORD,
    },
    Promise {
        check: a_pool_is_never_overfilled,
        spoil: |it| {
            let seen = attempt_of(it, "dbt").seen.clone();
            attempt_of(it, "export").seen = seen;
        },
    },
    Promise {
        check: a_subscription_gets_each_event,
        spoil: |it| it.lineage.reverse(),
    },
    Promise {
        check: one_event_one_run,
        spoil: |it| it.runs.retain(|run| run.target != "export"),
    },
];

pub fn broken(evidence: &Evidence) -> Vec<String> {
    let check = |(number, promise): (usize, &Promise)| {
        let why = (promise.check)(evidence).err()?;
        Some(format!("promise {number}: {why}"))
    };
    (1..).zip(&PROMISES).filter_map(check).collect()
}

pub fn assert_that_each_check_can_fail(sound: &Evidence) {
    for (number, promise) in (1..).zip(&PROMISES) {
        let mut evidence = sound.clone();
        (promise.spoil)(&mut evidence);
        let noticed = (promise.check)(&evidence).is_err();
        assert!(noticed, "the check of promise {number} notices nothing");
    }
}

/// One that ran undisturbed.
fn attempt_of<'a>(evidence: &'a mut Evidence, step: &str) -> &'a mut Attempt {
    let sound = evidence.clone();
    let steps = evidence.runs.iter_mut().flat_map(|run| &mut run.steps);
    let attempts = steps
        .filter(|it| it.name == step)
        .flat_map(|it| &mut it.attempts);
    let mut whole = attempts.filter(|it| it.seen.end.is_some() && !sound.lost_its_daemon(it));
    whole.next().unwrap()
}

/// When the step's first attempt started, if any did.
fn start(step: &Step) -> Option<usize> {
    let starts = step.attempts.iter().flat_map(|it| &it.seen.starts);
    starts.copied().min()
}

fn success(step: &Step) -> Option<usize> {
    let (place, code) = step.attempts.last()?.seen.end?;
    (code == 0).then_some(place)
}

/// Before each job, so many of these must have succeeded, in its run or for its scheduled time.
fn order(evidence: &Evidence) -> Checked {
    for (run, step) in evidence.steps() {
        let (earlier, count, is_within_run) = match (&*run.target, &*step.name) {
            ("load-table", "land") => ("arrive", 1, true),
            (_, "docs") => ("dbt", 1, true),
            (_, "dbt") => ("land", 3, false),
            (_, "export") => ("dbt", 1, false),
            _ => continue,
        };
        let Some(start) = start(step) else { continue };
        let is_related = |other: &Run| {
            other.scheduled_time == run.scheduled_time && (!is_within_run || other.id == run.id)
        };
        let done = evidence.steps().filter(|(other, it)| {
            it.name == earlier && is_related(other) && success(it).is_some_and(|end| end < start)
        });
        ensure!(
            done.count() == count,
            "{} {} did not wait for {earlier}",
            run.id,
            step.name
        );
    }
    Ok(())
}

/// And its stored result is the true one.
fn no_attempt_starts_twice(evidence: &Evidence) -> Checked {
    ensure!(
        evidence.strangers.is_empty(),
        "{:?} ran unrecorded",
        evidence.strangers
    );
    for (name, step, attempt) in evidence.attempts() {
        ensure!(attempt.seen.starts.len() <= 1, "{name} started twice");
        if attempt.is_interrupted() {
            ensure!(
                evidence.lost_its_daemon(attempt),
                "{name} was lost: {attempt:?}"
            );
        } else if !["hang", "missing"].contains(&step) {
            let code = attempt.seen.end.map(|(_, code)| code);
            let is_true = code.is_some() && code == attempt.exit_code;
            ensure!(is_true, "{name} has another result: {attempt:?}");
        }
    }
    Ok(())
}

fn only_the_engine_retries(evidence: &Evidence) -> Checked {
    for (run, Step { name, attempts }) in evidence.steps() {
        let is_numbered = (1..).zip(attempts).all(|(number, it)| it.number == number);
        // In `load-table`, the first attempt of each step fails.
        let repeats = usize::from(run.target == "load-table");
        let ended = attempts.iter().filter(|it| !it.is_interrupted()).count();
        ensure!(
            is_numbered && ended <= 1 + repeats,
            "{} {name}: {attempts:?}",
            run.id
        );
        for pair in attempts.windows(2) {
            let has_failed = pair[0].reason.is_some();
            let (end, start) = (pair[0].seen.end, pair[1].seen.starts.first());
            let was_gone = end.zip(start).is_none_or(|((end, _), start)| end < *start);
            ensure!(has_failed && was_gone, "{} {name}: {pair:?}", run.id);
        }
    }
    Ok(())
}

fn nothing_hangs_unexplained(evidence: &Evidence) -> Checked {
    for run in &evidence.runs {
        let is_bad = run.params.get("data").is_some_and(|data| data == "bad");
        let expected = if is_bad { "failed" } else { "succeeded" };
        ensure!(run.state == expected, "not {expected}: {run:?}");
    }
    for (name, step, attempt) in evidence.attempts() {
        let expected = match step {
            _ if attempt.is_interrupted() => continue,
            "hang" if evidence.lost_its_stop(attempt) => continue,
            "hang" => "timeout",
            "missing" => "image-pull",
            _ => continue,
        };
        let says_why = attempt.reason.as_deref() == Some(expected) && attempt.message.is_some();
        ensure!(says_why, "{name} is no {expected}: {attempt:?}");
    }
    Ok(())
}

fn ended_means_ended(evidence: &Evidence) -> Checked {
    let end = |run: &Run| (run.id.clone(), run.state.clone(), run.finished_at);
    let ends = BTreeSet::from_iter(evidence.runs.iter().map(end));
    for seen in evidence.ended.iter().map(end) {
        ensure!(ends.contains(&seen), "{seen:?} has changed");
    }
    ensure!(
        evidence.leftovers.is_empty(),
        "left: {}",
        evidence.leftovers
    );
    Ok(())
}

fn one_tick_one_run(evidence: &Evidence) -> Checked {
    for (request, ids) in &evidence.answers {
        ensure!(
            ids.iter().all(|id| *id == ids[0]),
            "{request:?} gave {ids:?}"
        );
    }
    let minute = TimeDelta::minutes(1);
    let first = evidence.ticks.start.duration_trunc(minute).unwrap() + minute;
    let minutes = std::iter::successors(Some(first), |tick| Some(*tick + minute));
    let ticks = minutes.take_while(|tick| evidence.ticks.contains(tick));
    for target in SCHEDULED {
        let days = evidence.answers.keys().filter(|(it, _)| *it == target);
        let week = backfilled().filter(|_| target == "crm");
        let expected = week.chain(days.map(|(_, number)| day(*number)));
        let expected = Vec::from_iter(expected.chain(ticks.clone()));
        let mut times = Vec::from_iter(evidence.of(target).map(|run| run.scheduled_time));
        times.sort();
        ensure!(
            times == expected,
            "{target} ran for {times:?}, not {expected:?}"
        );
    }
    let (parents, children) = (
        evidence.of("sales").count(),
        evidence.of("load-table").count(),
    );
    ensure!(
        children == 2 * parents,
        "{parents} runs had {children} children"
    );
    Ok(())
}

/// Two owners would each make the run's decisions.
fn one_owner(evidence: &Evidence) -> Checked {
    let once = [
        "run-started",
        "run-finished",
        "attempt-launched",
        "attempt-finished",
        "step-finished",
    ];
    for run in &evidence.runs {
        let mut decisions = BTreeSet::new();
        for event in run
            .events
            .iter()
            .filter(|it| once.iter().any(|kind| it["type"] == *kind))
        {
            let decision = format!("{} {} {}", event["type"], event["step"], event["attempt"]);
            ensure!(decisions.insert(decision), "{} has {event} twice", run.id);
        }
    }
    Ok(())
}

pub fn expected_log(evidence: &Evidence) -> Vec<String> {
    let awkward = r#"$(WORK) $$HOME `id` \n 'é' "*""#.to_owned();
    let shown = if evidence.is_docker { "***" } else { "" };
    let password = format!("a password of {}: {shown}", PASSWORD.len());
    let numbers = (1..=20).map(|line| line.to_string());
    [awkward, password].into_iter().chain(numbers).collect()
}

fn logs_are_kept(evidence: &Evidence) -> Checked {
    let expected = expected_log(evidence);
    for (name, _, attempt) in evidence.attempts() {
        let mut rest = expected.iter();
        let is_in_order = attempt.log.iter().all(|line| rest.any(|it| it == line));
        let may_lack_lines = attempt.seen.end.is_none() || evidence.lost_its_daemon(attempt);
        let is_whole = may_lack_lines || attempt.log.len() == expected.len();
        ensure!(is_in_order && is_whole, "{name} logged {:?}", attempt.log);
    }
    Ok(())
}

fn same_bytes(evidence: &Evidence) -> Checked {
    let expected = expected_log(evidence);
    for (name, _, attempt) in evidence.attempts() {
        let is_same = attempt.log.len() < expected.len() || attempt.log[0] == expected[0];
        ensure!(is_same, "{name} was given {:?}", attempt.log[0]);
    }
    Ok(())
}

fn secrets_are_references(evidence: &Evidence) -> Checked {
    let sent = format!("{:?} {:?}", evidence.alerts, evidence.lineage);
    ensure!(
        evidence.text.contains(&expected_log(evidence)[1]),
        "the dump has no logs"
    );
    ensure!(
        !evidence.text.contains(PASSWORD) && !sent.contains(PASSWORD),
        "the password was stored or shown"
    );
    Ok(())
}

fn a_pool_is_never_overfilled(evidence: &Evidence) -> Checked {
    let in_pool = evidence
        .attempts()
        .filter(|(_, step, _)| ["dbt", "export"].contains(step));
    let span =
        |(name, _, it): (_, _, &Attempt)| Some((*it.seen.starts.first()?, it.seen.end?.0, name));
    let mut spans = Vec::from_iter(in_pool.filter_map(span));
    spans.sort();
    for pair in spans.windows(2) {
        ensure!(
            pair[0].1 < pair[1].0,
            "{} ran beside {}",
            pair[0].2,
            pair[1].2
        );
    }
    Ok(())
}

/// The OpenLineage receiver hears of each run's start and then its end, and the chat of a bad day.
fn a_subscription_gets_each_event(evidence: &Evidence) -> Checked {
    let mut heard = BTreeMap::<_, Vec<&Value>>::new();
    for event in &evidence.lineage {
        let tags = event["run"]["facets"]["tags"]["tags"].as_array().unwrap();
        let run = tags.last().unwrap()["value"].as_str().unwrap();
        let job = event["job"]["name"].as_str().unwrap();
        let kinds = heard.entry((run, job)).or_default();
        if !kinds.contains(&&event["eventType"]) {
            kinds.push(&event["eventType"]);
        }
    }
    for run in &evidence.runs {
        let end = if run.state == "failed" {
            "FAIL"
        } else {
            "COMPLETE"
        };
        let kinds = heard.remove(&(&*run.id, &*run.target)).unwrap_or_default();
        ensure!(kinds == ["START", end], "{} was told as {kinds:?}", run.id);
    }
    let bad_day = &evidence.answers[&("build", 0)][0];
    let tells_of_it = |alert: &Value| alert["type"] == "failed" && alert["run"] == **bad_day;
    ensure!(
        evidence.alerts.iter().any(tells_of_it),
        "no alert of {bad_day}"
    );
    Ok(())
}

/// That a wait ends only on its own day's data is part of [`order`].
fn one_event_one_run(evidence: &Evidence) -> Checked {
    let mut explained = 0;
    for build in evidence.of("build") {
        let is_effect = |run: &&Run| {
            run.triggered_by["run"] == *build.id && run.scheduled_time == build.scheduled_time
        };
        let effects = evidence.of("export").filter(is_effect).count();
        let expected = usize::from(build.state == "succeeded");
        // The report of the dataset is a line of the log.
        let last = build.steps[0].attempts.last();
        let may_be_lost = last.is_some_and(|dbt| evidence.lost_its_daemon(dbt));
        let holds = effects == expected || (effects == 0 && may_be_lost);
        ensure!(holds, "{} triggered {effects} runs", build.id);
        explained += effects;
    }
    let count = evidence.of("export").count();
    ensure!(
        count == explained,
        "of {count} exports, {explained} have a cause"
    );
    Ok(())
}
