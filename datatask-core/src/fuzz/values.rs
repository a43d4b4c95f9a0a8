use std::collections::BTreeMap;

use chrono::{DateTime, Timelike};

use super::{assert_printable, fuzz, mutated, mutated_text, pick};
use crate::definition::template::{self, Place, Variable};
use crate::definition::{Cpu, Memory};
use crate::{Outcome, Outputs, Reason, Schedule};

/// The quantity in floating point, by the standard library's reading of its number.
fn approximately(text: &str) -> f64 {
    let text = text.trim();
    let scaled =
        |suffix: &str, scale: f64| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * scale);
    let binary = (1..)
        .zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
        .map(|(power, unit)| (unit, 1024f64.powi(power)));
    let decimal = (-1..)
        .zip(["m", "", "k", "M", "G", "T", "P", "E"])
        .map(|(power, unit)| (unit, 1000f64.powi(power)));
    let amount = binary
        .chain(decimal)
        .find_map(|(unit, scale)| scaled(unit, scale));
    amount.unwrap_or_else(|| panic!("accepted {text:?}"))
}

#[test]
fn a_quantity_is_its_number_times_its_unit_rounded_up() {
    let samples = [
        "0.5",
        "250m",
        "1.5Gi",
        "129e6",
        "2G",
        "9223372036854775807",
        "7.999Ei",
    ];
    let tokens = ["0", "1", "9", ".", "e", "E", "-", "+", "m", "Mi", "k", " "];
    fuzz(20_000, |rng| {
        let text = mutated_text(rng, &samples, &tokens);
        let assert_near = |exact: u64, scale: f64| {
            let (expected, exact) = (approximately(&text) * scale, exact as f64);
            let slack = expected * 1e-12;
            assert!(
                expected - slack <= exact && exact <= expected + slack + 1.0,
                "{text:?} gave {exact}"
            );
        };
        let cpu = text.parse::<Cpu>().inspect(|cpu| {
            assert_near(cpu.millis(), 1000.0);
            assert_eq!(cpu.to_string().parse(), Ok(*cpu));
        });
        let memory = text.parse::<Memory>().inspect(|memory| {
            assert_near(memory.bytes(), 1.0);
            assert_eq!(memory.to_string().parse(), Ok(*memory));
        });
        for invalid in cpu.as_ref().err().into_iter().chain(memory.as_ref().err()) {
            assert_printable(&invalid.to_string());
        }
        cpu.is_ok() || memory.is_ok()
    });
}

#[test]
fn a_crontab_that_is_accepted_fires_and_its_ticks_lead_back_to_each_other() {
    let samples = [
        "30 2 * * mon-fri",
        "*/15 0-6/2 1,15 jan,OCT 0",
        "0 0 29 2 *",
        "* * 31 * 7",
        "@weekly",
    ];
    let tokens = [
        "0",
        "1",
        "2",
        "3",
        "7",
        "*",
        "/",
        "-",
        ",",
        " ",
        "+",
        "sun",
        "feb",
        "4294967296",
    ];
    let zones = [
        "UTC",
        "Europe/Paris",
        "America/Santiago",
        "Australia/Lord_Howe",
        "Pacific/Apia",
        "Africa/Casablanca",
    ];
    fuzz(10_000, |rng| {
        let text = mutated_text(rng, &samples, &tokens);
        let Ok(schedule) =
            Schedule::new(&text).inspect_err(|invalid| assert_printable(&invalid.to_string()))
        else {
            return false;
        };
        let schedule = schedule.with_timezone(pick(rng, &zones)).unwrap();
        let time =
            DateTime::from_timestamp(rng.i64(1_400_000_000..2_700_000_000), rng.u32(..2)).unwrap();
        let next = schedule.next_after(time).unwrap();
        let previous = schedule.previous_before(next).unwrap();
        assert!(
            previous <= time && time < next && next.second() == 0,
            "{schedule} at {time}"
        );
        assert_eq!(
            schedule.next_after(previous),
            Some(next),
            "{schedule} at {time}"
        );
        true
    });
}

#[test]
fn a_template_expands_in_one_pass_and_any_text_can_be_escaped() {
    let samples = [
        "a ${{ params.day }} b ${{item.k}}",
        "${{ steps.a.b.outputs.id ?? 'it''s }}' }}$",
        "$${{ run.id }} {{ ref }} ${{ steps.x y.state }}${{ run.failed-steps }}",
    ];
    let tokens = [
        "$",
        "{",
        "}",
        "${{",
        "}}",
        "'",
        "??",
        ".",
        " ",
        "item",
        ".outputs.",
        ".state",
    ];
    fuzz(10_000, |rng| {
        let text = mutated_text(rng, &samples, &tokens);
        let escaped = text.replace("${{", "$${{");
        assert_eq!(expand(&escaped, |_| None).as_deref(), Ok(&*text));

        let mut asked: Vec<Variable> = Vec::new();
        let expanded = expand(&text, |variable| {
            asked.push(variable.clone());
            Some("<${{ item }}>".to_owned())
        });
        let expressions = match template::expressions(&text).collect::<Result<Vec<_>, _>>() {
            Ok(expressions) => expressions,
            Err(message) => {
                assert_printable(&message);
                assert_eq!(expanded, Err(message));
                return false;
            }
        };
        assert!(
            expressions
                .iter()
                .map(|expression| &expression.variable)
                .eq(&asked),
            "{text:?}"
        );
        assert_eq!(
            expanded.unwrap().matches("<${{ item }}>").count(),
            asked.len(),
            "{text:?}"
        );
        let all_have_fallbacks = expressions
            .iter()
            .all(|expression| expression.fallback.is_some());
        assert_eq!(
            expand(&text, |_| None).is_ok(),
            all_have_fallbacks,
            "{text:?}"
        );
        for variable in asked {
            let again = template::expressions(&format!("${{{{ {variable} }}}}")).next();
            assert_eq!(again.unwrap().unwrap().variable, variable, "{text:?}");
        }
        true
    });
}

#[test]
fn an_output_file_gives_its_last_value_for_each_key_or_fails_the_step() {
    let nearly_full = format!("k={}\n", "x".repeat(Outputs::LIMIT - 6));
    let samples = [
        "rows=12\nid=a=b\n\nrows=13\n",
        "\u{feff}a-b=[1, 2]\r\nc_d=\r\n",
        &nearly_full,
    ];
    fuzz(5000, |rng| {
        let file = mutated(rng, &samples, &["=", "\n", "\r\n", " ", "k", "rows=", "."]);
        let (outcome, failed) = (
            Outcome::exited(0).with_output_file(&file),
            Outcome::exited(3).with_output_file(&file),
        );
        assert_eq!(
            (failed.reason(), failed.outputs()),
            (Some(Reason::ExitCode), outcome.outputs())
        );
        if !outcome.is_success() {
            assert_eq!(outcome.reason(), Some(Reason::BadOutput));
            assert_printable(outcome.message().unwrap());
            return false;
        }
        assert!(file.len() < Outputs::LIMIT);
        let text = str::from_utf8(&file)
            .unwrap()
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n");
        let lines = text.split('\n').filter(|line| !line.trim().is_empty());
        let expected: BTreeMap<_, _> = lines.map(|line| line.split_once('=').unwrap()).collect();
        assert!(outcome.outputs().iter().eq(expected), "{text:?}");
        for (key, _) in outcome.outputs().iter() {
            let reading = format!("${{{{ steps.s.outputs.{key} }}}}");
            let variable = template::expressions(&reading)
                .next()
                .unwrap()
                .unwrap()
                .variable;
            assert_eq!(
                variable,
                Variable::Output {
                    step: "s".into(),
                    key: key.into()
                }
            );
        }
        true
    });
}

fn expand(
    text: &str,
    mut lookup: impl FnMut(&Variable) -> Option<String>,
) -> Result<String, String> {
    let expanded = Place::VALUE.expand(text, |variable| Ok(lookup(variable).map(Into::into)));
    expanded.map(String::from)
}
