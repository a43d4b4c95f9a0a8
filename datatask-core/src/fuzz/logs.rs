use chrono::DateTime;

use super::{fuzz, mutated, pick};
use crate::LogStream;
use crate::logs::{LineBuffer, LogBatch, frames};

const MIB: usize = 1 << 20;
const SAMPLES: [&str; 3] = ["one\ntwo\r\n\n\nlast", "é😀\n", "\n"];
const STREAMS: [LogStream; 3] = [LogStream::Stdout, LogStream::Stderr, LogStream::System];

#[test]
fn lines_are_the_same_however_a_stream_is_cut_into_reads() {
    fuzz(1500, |rng| {
        let mut stream = Vec::new();
        let has_long_line = rng.u8(..100) == 0;
        if has_long_line {
            let unit = pick(
                rng,
                &["x".as_bytes(), "é".as_bytes(), "😀".as_bytes(), b"\x80"],
            );
            stream.extend(b"abc".iter().take(rng.usize(..4)));
            stream.extend(unit.repeat((rng.usize(1..=2) * MIB - rng.usize(..8)) / unit.len()));
        }
        stream.extend(mutated(rng, &SAMPLES, &["\n", "\r", "x"]));

        let (mut batch, mut buffer) = (LogBatch::new(), LineBuffer::new(LogStream::Stdout));
        let mut rest = &stream[..];
        while !rest.is_empty() {
            let longest = if rest.len() > 64 {
                pick(rng, &[rest.len(), rest.len() - 32])
            } else {
                8
            };
            let (read, later) = rest.split_at(rng.usize(..=longest.min(rest.len())));
            buffer.push(&mut batch, DateTime::UNIX_EPOCH, read);
            rest = later;
        }
        buffer.finish(&mut batch, DateTime::UNIX_EPOCH);
        assert!(buffer.is_empty());

        let mut pieces = frames(&batch.data).map(|frame| frame.bytes);
        for line in stream.split_inclusive(|byte| *byte == b'\n') {
            let mut line = line.strip_suffix(b"\n").unwrap_or(line);
            let is_text = str::from_utf8(line).is_ok();
            while line.len() > MIB {
                let piece = pieces.next().unwrap();
                assert!(
                    (MIB - 3..=MIB).contains(&piece.len())
                        && (!is_text || str::from_utf8(piece).is_ok())
                );
                line = line.strip_prefix(piece).unwrap();
            }
            assert!(pieces.next() == Some(line));
        }
        assert!(pieces.next().is_none());
        assert_eq!(batch.lines as usize, batch.lines().count());
        true
    });
}

#[test]
fn frames_read_back_exactly_and_damage_costs_only_what_follows_it() {
    fuzz(3000, |rng| {
        let (mut batch, mut written, mut ends) = (LogBatch::new(), Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..6) {
            let time = DateTime::from_timestamp_micros(rng.i64(-(1 << 60)..1 << 60)).unwrap();
            let line = (
                pick(rng, &STREAMS),
                time,
                mutated(rng, &SAMPLES, &["\0", "\x01"]),
            );
            let mut one = LogBatch::new();
            one.push(line.0, line.1, &line.2);
            batch.append(one);
            written.push(line);
            ends.push(batch.size());
        }
        let read = |data: &[u8]| -> Vec<_> {
            frames(data)
                .map(|frame| (frame.stream, frame.time, frame.bytes.to_vec()))
                .collect()
        };
        assert_eq!(read(&batch.data), written);

        let damaged = rng.usize(..batch.size());
        let intact = &written[..ends.partition_point(|end| *end <= damaged)];
        assert_eq!(read(&batch.data[..damaged]), intact);
        batch.data[damaged] = rng.u8(..);
        assert!(read(&batch.data).starts_with(intact));
        true
    });
}
