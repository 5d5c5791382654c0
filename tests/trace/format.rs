//! Reading whole, cut, damaged and foreign files.

use proptest::prelude::*;
use proptest::sample::Index;
use rescl::trace::{Entry, HEADER, Line, ReadError, Reader, Record, VERSION};

use crate::sample;

pub fn read(bytes: &[u8]) -> Result<(Vec<Entry>, usize), ReadError> {
    let mut reader = Reader::new(bytes)?;
    Ok(((&mut reader).collect::<Result<_, _>>()?, reader.skipped()))
}

/// The sample as this release writes it, and where each frame ends.
fn encoded() -> (Vec<u8>, Vec<usize>) {
    let mut bytes = HEADER.to_vec();
    let entries = sample::entries();
    let ends = entries.iter().map(|entry| {
        entry.encode(&mut bytes);
        bytes.len()
    });
    let ends = ends.collect();
    (bytes, ends)
}

#[test]
fn the_version_1_sample_still_reads() {
    assert_eq!(read(sample::BYTES), Ok((sample::entries(), 0)));
}

/// Both files are of one checked run of `several_mistakes.c` and `missing_node.c`.
#[test]
fn a_trace_of_version_2_and_findings_of_version_1_still_read() {
    let (entries, skipped) = read(include_bytes!("v2.trace")).unwrap();
    assert_eq!(skipped, 0);
    let traced = Vec::from_iter(entries.into_iter().filter_map(|entry| match entry.record {
        Record::Finding { report, .. } => Some(*report),
        _ => None,
    }));
    let lines = include_str!("v1.jsonl").lines().map(serde_json::from_str::<Line>);
    assert_eq!(traced, Vec::from_iter(lines.filter_map(|line| line.unwrap().finding)));
    assert_eq!(traced.len(), 9);
    assert!(traced[8].to_string().contains("allocated | append at ./gallery/missing_node.c:18"));
}

/// The findings are of `missing_node.c`.
#[test]
fn a_trace_of_version_3_and_findings_of_version_2_still_read() {
    assert_eq!(read(include_bytes!("v3.trace")), Ok((sample::later_entries(), 0)));
    let lines = include_str!("v2.jsonl").lines().map(serde_json::from_str::<Line>);
    let found = Vec::from_iter(lines.filter_map(|line| line.unwrap().finding));
    assert!(found[0].to_string().contains("allocated | append at ./gallery/missing_node.c:18"));
}

#[test]
fn what_is_written_changes_only_with_the_version() {
    assert_eq!(HEADER, format!("rescl-trace {VERSION}\n").as_bytes());
    let (stored, mut written) = (include_bytes!("v4.trace"), HEADER.to_vec());
    sample::latest_entries().iter().for_each(|entry| entry.encode(&mut written));
    assert_eq!(written == stored, VERSION == 4);
    assert_eq!(read(stored), Ok((sample::latest_entries(), 0)));
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records() {
    let ((bytes, ends), entries) = (encoded(), sample::entries());
    for length in 1..bytes.len() {
        let whole = ends.partition_point(|&end| end <= length);
        let (found, skipped) = read(&bytes[..length]).unwrap();
        assert_eq!(found, entries[..whole]);
        assert_eq!(skipped == 0, length == HEADER.len() || ends.contains(&length));
    }
}

#[test]
fn records_behind_a_torn_write_are_read() {
    let ((bytes, ends), mut entries) = (encoded(), sample::entries());
    let torn = [&bytes[..ends[4] - 3], &bytes[ends[4]..]].concat();
    entries.remove(4);
    assert_eq!(read(&torn), Ok((entries, ends[4] - ends[3] - 3)));
}

#[test]
fn other_files_and_newer_versions_are_refused() {
    assert_eq!(read(b""), Err(ReadError::Empty));
    for foreign in
        [&b"\x7fELF"[..], b"{}", b"rescl-trace x\n", b"rescl-trace 0\n", &sample::BYTES[1..]]
    {
        assert_eq!(read(foreign), Err(ReadError::Foreign));
    }
    assert_eq!(read(b"rescl-trace 99\nanything"), Err(ReadError::Newer(99)));
    assert_eq!(read(&[sample::BYTES, b"rescl-trace 99\n"].concat()), Err(ReadError::Newer(99)));
}

#[test]
fn a_file_of_false_frames_is_not_summed_over_and_over() {
    // Summing a megabyte for each of these would be 350 GB of work.
    let head = [&b"\xc1REC"[..], &1_000_000u32.to_le_bytes(), &[0; 4]].concat();
    let frames = head.repeat(350_000);
    assert_eq!(read(&[HEADER, &frames].concat()), Ok((vec![], frames.len())));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damage_loses_exactly_the_records_that_it_hits(
        hits in prop::collection::btree_map(HEADER.len()..sample::BYTES.len(), 1..=255u8, 0..12),
    ) {
        let (mut bytes, ends) = encoded();
        let mut expected: Vec<_> = sample::entries().into_iter().map(Some).collect();
        for (offset, change) in hits {
            bytes[offset] ^= change;
            expected[ends.partition_point(|&end| end <= offset)] = None;
        }
        prop_assert_eq!(read(&bytes).unwrap().0, Vec::from_iter(expected.into_iter().flatten()));
    }

    #[test]
    fn a_frame_with_a_right_sum_and_a_wrong_body_costs_only_itself(
        which: Index,
        hits in prop::collection::vec(any::<(Index, u8)>(), 1..6),
    ) {
        let ((mut bytes, ends), entries) = (encoded(), sample::entries());
        let frame = 1 + which.index(ends.len() - 1);
        let (head, body) = bytes[ends[frame - 1]..ends[frame]].split_at_mut(12);
        for (offset, byte) in hits {
            body[offset.index(body.len())] = byte;
        }
        head[8..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        let found = read(&bytes).unwrap().0;
        prop_assert!(found.starts_with(&entries[..frame]) && found.ends_with(&entries[frame + 1..]));
    }
}
