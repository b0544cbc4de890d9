//! The types that `types` names, and how values are read as them.

use crate::{exercise, shown};

/// A type, a time format and a value, and what is stored.
pub const READ: &[(&str, &str)] = &[
    ("tinyint\n\n-128", "-128"),
    ("UBIGINT\n\n18446744073709551615", "18446744073709551615"),
    ("INT\n\n1.2e3", "1200"),
    ("NUMERIC(5, 2)\n\n-0.0500", "-0.05"),
    ("DECIMAL(38,38)\n\n0", "0.00000000000000000000000000000000000000"),
    ("double precision\n\n\u{2212}inf", "-inf"),
    ("FLOAT\n\n0.1", "0.1"),
    ("BOOL\n\nYes", "true"),
    ("VARCHAR(3)\n\n 007", " 007"),
    ("BLOB\n\na\\x00b", "610062"),
    ("UUID\n\n0B5E1C526F7A4D399C1E2F4A8D7B3E60", "0b5e1c52-6f7a-4d39-9c1e-2f4a8d7b3e60"),
    ("ENUM('on', 'it''s')\n\nit's", "it's"),
    ("DATE\n\n19691231", "1969-12-31"),
    ("TIME\n\n13:30", "13:30:00"),
    ("TIMESTAMP(3)\n\n1969-12-31 23:59:59.5", "1969-12-31T23:59:59.500"),
    ("TIMESTAMP\n\n2024-01-31T10:00+02:00", "2024-01-31T08:00:00"),
    ("INTERVAL\n\n1h30m", "PT5400S"),
    ("INTERVAL\n\n1 day 00:01:00.5", "PT86460.5S"),
    ("INTERVAL\n\n-00:00:01", "-PT1S"),
    ("INTERVAL\n\n90", "PT90S"),
    ("INT[2][]\n\n[[1, null], null]", "[[1, NULL], NULL]"),
    ("INTEGER ARRAY\n\n[1]", "[1]"),
    ("\n%x %H %p\n2024-01-31 10 PM", "2024-01-31T22:00:00"),
    ("VARCHAR[2]\n\n[\"a\", 1]", "[a, 1]"),
    ("STRUCT(\"a b\" INT, c BOOLEAN[])\n\n{\"c\": [true]}", "{a b: NULL, c: [true]}"),
    ("MAP(INT, DOUBLE)\n\n{\"1\": 2.5}", "{1: 2.5}"),
    ("\n%d/%m/%y %I:%M %p\n1/2/69 12:30 AM", "1969-02-01T00:30:00"),
    ("\n%Y%m%d_%H%M%S%g\n20240131_130000250", "2024-01-31T13:00:00.250"),
    ("\n%H:%M:%S.%n\n10:00:00.000000001", "1900-01-01T10:00:00.000000001"),
    ("\n%Y %j\n2024 45", "2024-02-14T00:00:00"),
    ("TIMESTAMP\n%c %z\n2024-01-31 10:00:00 +02", "2024-01-31T08:00:00"),
    ("TIMESTAMP\n%x %H %Z\n2024-07-01 10 +02:00", "2024-07-01T08:00:00"),
];

#[test]
fn values_are_read_as_the_chosen_type() {
    for (lines, stored) in READ {
        let column = exercise::column(lines).unwrap_or_else(|error| panic!("{lines}: {error}"));
        assert_eq!(shown(&column)[1], *stored, "{lines}");
    }
}

#[test]
fn a_value_that_would_change_is_refused() {
    for (lines, reason) in [
        ("TINYINT\n\n128", "out of range"),
        ("UINTEGER\n\n-1", "out of range"),
        ("DECIMAL(3,1)\n\n100", "out of range"),
        ("DECIMAL(3,1)\n\n0.25", "would be rounded"),
        ("TIMESTAMP_NS\n\n2300-01-01", "out of range"),
        ("INTERVAL\n\n1 month", "no fixed length"),
        ("BOOLEAN\n\n2", "neither true nor false"),
        ("ENUM('on')\n\noff", "the ENUM lacks"),
        ("JSON\n\n{a}", "not JSON"),
        ("FLOAT[2]\n\n[1]", "another length"),
        ("MAP(TEXT, INT)\n\n{\"a\": 1, \"a\": 2}", "a key twice"),
        ("TIMETZ\n\n10:00:00", "a DuckDB type that Lance has"),
        ("\n%Q\n1", "unknown code"),
        ("\n%x %Z\n2024-07-01 Mars", "reads no column"),
    ] {
        let error = exercise::column(lines).unwrap_err().to_string();
        assert!(error.contains(reason), "{lines}: {error}");
    }
}
