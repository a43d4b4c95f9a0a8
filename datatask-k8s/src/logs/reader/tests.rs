use chrono::SecondsFormat;

use super::*;

const SECOND: i64 = 1_000_000_000;
const START: i64 = 1_800_000_000 * SECOND;

/// What the kubelet would send.
fn serve(log: &[(i64, String)], since: Option<i64>) -> Vec<u8> {
    let wanted = log.iter().filter(|l| l.0 >= since.unwrap_or(0) * SECOND);
    let stamp = |time| date(time).to_rfc3339_opts(SecondsFormat::Nanos, true);
    let lines = wanted.map(|(time, text)| format!("{} {text}\n", stamp(*time)));
    lines.collect::<String>().into_bytes()
}

fn texts(batch: &LogBatch) -> Vec<String> {
    batch.lines().map(|line| line.text().into()).collect()
}

fn reconnect(reader: &Reader) -> Reader {
    Reader::resume(reader.cursor.map(|cursor| cursor.to_string()).as_deref())
}

#[test]
fn no_line_is_lost_or_repeated_wherever_responses_are_cut() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut clock = START;
        let log = Vec::from_iter((0..60).map(|_| {
            clock += [0, 0, 1, SECOND / 2, 7 * SECOND][random.usize(..5)];
            let lag = [0, 0, 0, 1, 2 * SECOND][random.usize(..5)];
            let text = ["", "same", "same", "é b"][random.usize(..4)];
            (clock - lag, text.to_owned())
        }));
        let (mut reader, mut kept) = (Reader::resume(None), Vec::new());
        for written in (0..=log.len()).step_by(5) {
            reader = reconnect(&reader);
            let mut response = serve(&log[..written], reader.since());
            if written < log.len() {
                response.truncate(random.usize(..=response.len()));
            }
            for chunk in response.chunks(random.usize(1..200)) {
                let batch = reader.read(chunk);
                kept.extend(batch.lines().map(|line| (line.time(), line.text().into())));
            }
        }
        let micros = |time: i64| date(time - time % 1000);
        let expected = Vec::from_iter(log.into_iter().map(|(t, text)| (micros(t), text)));
        assert_eq!(kept, expected, "seed {seed}");
    }
}

#[test]
fn a_line_of_several_mebibytes_resumes_in_its_middle() {
    let long = "abcé".repeat(MAX_LINE / 2);
    let response = serve(&[(START, "first".into()), (START, long.clone())], None);
    let mut reader = Reader::resume(None);
    let mut kept = texts(&reader.read(&response[..MAX_LINE + 500]));
    assert_eq!(kept.len(), 2);
    kept.extend(texts(&reconnect(&reader).read(&response)));
    assert_eq!(kept.len(), 4);
    assert!(kept[1..].concat() == long);
}

#[test]
fn a_last_line_without_a_newline_is_kept_once() {
    let response = b"2027-01-15T08:00:00.000000000Z last";
    let mut reader = Reader::resume(None);
    assert!(reader.read(response).is_empty());
    assert_eq!(texts(&reader.finish()), ["last"]);
    let mut again = reconnect(&reader);
    assert!(again.read(response).is_empty() && again.finish().is_empty());
    assert!(again.is_seamless());
}

#[test]
fn a_rotation_that_was_missed_is_noted_and_the_log_goes_on() {
    let mut reader = Reader::resume(None);
    reader.read(&serve(&[(START, "old".into())], None));
    let mut again = reconnect(&reader);
    let batch = again.read(&serve(&[(START + 1, "new".into())], None));
    assert_eq!(texts(&batch), [GAP, "new"]);
    assert!(again.found_gap() && !again.is_seamless());
    // Nothing was written after the rotation.
    assert_eq!(texts(&reconnect(&reader).finish()), [GAP]);
}

#[test]
fn the_kubelets_complaints_are_not_taken_for_the_log() {
    let mut reader = Reader::resume(None);
    let batch = reader.read(b"unable to retrieve container logs for containerd://1f");
    assert!(batch.is_empty() && reader.finish().is_empty());
    assert!(!reader.is_seamless());
}
