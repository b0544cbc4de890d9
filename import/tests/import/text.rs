//! Delimited text: its fields, and what stands around its header.

use arrow::array::AsArray;
use lance_group_import::text::Delimiter;
use lance_group_import::{File, ImportOptions, Job, Types};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{exercise, refusal, rows, shown};

#[test]
fn what_the_csv_crate_writes_comes_back() {
    let mut random = SmallRng::seed_from_u64(3);
    let options = ImportOptions {
        header: Some(false),
        delimiter: Some(Delimiter::Text(",".into())),
        types: Some(Types::ByPosition(vec![Some("VARCHAR".into()); 3])),
        ..ImportOptions::default()
    };
    for style in [csv::QuoteStyle::Always, csv::QuoteStyle::Necessary] {
        let mut field = || {
            let inner =
                (0..4).map(|_| ['"', ',', '\n', '\r', ' ', '#', 'é'][random.random_range(0..7)]);
            format!("a{}z", inner.collect::<String>())
        };
        let records: Vec<[String; 3]> = (0..500).map(|_| [field(), field(), field()]).collect();
        let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
        records.iter().for_each(|record| writer.write_record(record).unwrap());
        let table = exercise::table(&[&writer.into_inner().unwrap()], &options).unwrap();
        for (at, column) in table.columns().iter().enumerate() {
            let written = records.iter().map(|record| Some(record[at].as_str()));
            assert!(column.as_string::<i32>().iter().eq(written));
        }
    }
}

#[test]
fn the_advice_for_titles_and_units_gives_the_table() {
    const NAMES: &str = ", names => ['timestamp', 'ax', 'label']";
    for (top, skip, names) in [
        ("Test drive,,\n,,\ntimestamp,ax,label\n", 2, ""),
        ("Test drive,2024-05-01,\nDriver,Ann,\ntimestamp,ax,label\n", 2, ""),
        (",Test drive,\ntimestamp,ax,label\n", 1, ""),
        ("Test drive\n\ntimestamp,ax,label\n", 2, ""),
        ("timestamp,ax,label\ns,m/s^2,\n", 2, NAMES),
        ("timestamp,ax,label\n,[g],\n", 2, NAMES),
        ("timestamp,ax,label\n,-,\n", 2, NAMES),
        ("timestamp,ax,label\n-,$,\n", 2, NAMES),
        ("#timestamp,ax,label\ns,m,m\n", 2, NAMES),
        ("Test drive,,\ntimestamp,ax,label\nms,°/s,-\n", 3, NAMES),
    ] {
        for count in [2, 20] {
            let file = format!("{top}{}", "1,2.5,a\n".repeat(count));
            let error = refusal(&file, &ImportOptions::default());
            assert!(error.contains(&format!("; pass skip => {skip}{names}")), "{top}: {error}");
            let names = names.split('\'').skip(1).step_by(2).map(String::from).collect();
            let rows = rows(&file, &ImportOptions { skip, names, ..ImportOptions::default() });
            assert_eq!((rows[0].as_str(), rows.len()), ("timestamp|ax|label", 1 + count));
        }
    }
}

#[test]
fn a_title_is_no_header_even_if_a_header_is_promised() {
    let file = format!("Test drive,\n,\ntimestamp,label\n{}", "1,a\n".repeat(9));
    for header in [None, Some(true)] {
        let error = refusal(&file, &ImportOptions { header, ..ImportOptions::default() });
        assert!(error.ends_with("pass skip => 2 if line 3 holds the names"), "{error}");
    }
}

#[test]
fn the_formats_that_are_advised_read_the_date() {
    for (stamp, time) in [
        ("01/02/2024 09:00:00.003", "09:00:00.003"),
        ("01-02-2024 09:00:00.000000001", "09:00:00.000000001"),
        ("1/2/24 9:30 PM", "21:30:00"),
        ("01/02/2024 09:00-02:00", "11:00:00Z"),
        ("01/02/2024 09:00:00Z", "09:00:00Z"),
    ] {
        let file = format!("t,x\n{stamp},1\n");
        let error = refusal(&file, &ImportOptions::default());
        let (_, advice) = error.split_once("timestamp_format => ").unwrap();
        let read = advice.split(" or ").map(|format| {
            let timestamp_format = Some(format.trim_matches('\'').to_string());
            rows(&file, &ImportOptions { timestamp_format, ..ImportOptions::default() }).remove(1)
        });
        let expected = ["02-01", "01-02"].map(|day| format!("2024-{day}T{time}|1"));
        assert_eq!(read.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn files_without_a_header_take_that_of_a_later_one() {
    let files: [&[u8]; 3] = [b"1,2.5\n", b"t,x\n2,3.5\n", b"x,t\n4.5,3\n"];
    let table = exercise::table(&files, &ImportOptions::default()).unwrap();
    assert_eq!(shown(&table), ["t|x", "1|2.5", "2|3.5", "3|4.5"]);
}

#[test]
fn recovery_drops_no_more_than_the_last_line() {
    let options = ImportOptions { recover: true, ..ImportOptions::default() };
    for file in
        ["t,x\n1,2\n3\n4,5\n6,7\n", "t,x\n1,\"2\n3,4\n5,6", "{\"a\": 1\n{\"a\": 2}\n{\"a\": 3}"]
    {
        assert!(!refusal(file, &options).contains("recover"), "{file}");
    }
}

#[test]
fn what_a_recorder_adds_meanwhile_is_not_read() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, "x\n1\n").unwrap();
    let job =
        Job::new(vec![File::new("log", path.to_path_buf()).unwrap()], ImportOptions::default());
    let rows = job.open().unwrap();
    std::fs::write(&path, "x\n1\n2.5\n").unwrap();
    assert_eq!(rows.flat_map(|batch| shown(&batch.unwrap())).collect::<Vec<_>>(), ["x", "1"]);
}

#[test]
fn sparse_records_come_in_small_batches() {
    let records: String = (0..2000).map(|key| format!("{{\"k{key}\": 1}}\n")).collect();
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, records).unwrap();
    let job = Job::new(vec![File::new("log", path).unwrap()], ImportOptions::default());
    let lengths: Vec<_> = job.open().unwrap().map(|batch| batch.unwrap().num_rows()).collect();
    assert_eq!(lengths, [1048, 952]);
}

#[test]
fn an_empty_line_in_one_column_is_a_null() {
    let comma = Some(Delimiter::Text(",".into()));
    for (file, expected) in [
        ("a\n1\n\n3\n", "a 1 NULL 3"),
        ("a\r\n1\r\n\r\n\r\n3\r\n\r\n\r\n", "a 1 NULL NULL 3"),
        ("\na\n\n1\n3\n", "a NULL 1 3"),
        ("a\nx\n\ny\n", "a x NULL y"),
        ("a\n1\n\"\"\n3\n", "a 1 NULL 3"),
        ("a\n1\n\n# a remark\n3\n\n# the end\n", "a 1 NULL 3"),
        ("\n\n1\n\n3\n", "column0 1 NULL 3"),
        ("a\r\r\n1\r\r\n3\r\r\n", "a 1 3"),
        ("a,b\n1,2\n\n3,4\n", "a|b 1|2 3|4"),
    ] {
        for delimiter in [None, comma.clone()] {
            let options = ImportOptions { delimiter, ..ImportOptions::default() };
            assert_eq!(rows(file, &options).join(" "), expected, "{file:?}");
        }
    }
}

#[test]
fn a_header_that_numbers_the_columns_is_not_guessed() {
    let with = |header| ImportOptions { header, ..ImportOptions::default() };
    for (file, names) in [
        ("0,1,2,3\n0.5,0.25,1,1\n0.75,0.125,1,1\n", "0|1|2|3"),
        (",0,1\n0,0.5,0.25\n1,0.75,0.125\n", "column0|0|1"),
        ("0,1,2,3\n0.5,0.25,1,1\n0,1,2,3\n", "0|1|2|3"),
    ] {
        let error = refusal(file, &with(None));
        assert!(error.contains("numbers the columns, or a row; pass header => true"), "{error}");
        let table = rows(file, &with(Some(true)));
        assert_eq!((table[0].as_str(), table.len()), (names, 3));
        assert_eq!(rows(file, &with(Some(false))).len(), 4);
    }
    for file in ["0,1\n2,3\n", "0\n0.5\n", "0,1\n0.5,0.25\n", "# t,x\n0,1\n0.5,0.25\n"] {
        assert_eq!(rows(file, &with(None)).len(), 3, "{file:?}");
    }
}

#[test]
fn a_binary_file_is_not_taken_for_another_encoding() {
    let files: [&[u8]; 2] =
        [b"\x93NUMPY\x01\0v\0{'descr': '<f8'}\n\0\0\xf0?", b"ARROW1\0\0\xff\xff\xff\xffx\0\0\0"];
    for file in files {
        let error = refusal(file, &ImportOptions::default());
        assert!(error.contains("a format that is not supported"), "{error}");
    }
    assert!(refusal(b"v,n\n20 \xb0C,1\n", &ImportOptions::default()).contains("windows-1252"));
}
