//! What `test/python/test_expressions.py`, which compares values with DuckDB's, cannot reach.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, StringArray};
use arrow::datatypes::{DataType, Field, Int32Type, Schema, TimeUnit};

use super::*;
use crate::base::options::Value;
use crate::exec::filter::Comparison;

fn schema() -> Schema {
    let field = |name, data_type| Field::new(name, data_type, true);
    let header = vec![field("Stamp", DataType::Int64), field("frame", DataType::Utf8)];
    Schema::new(vec![
        field("i", DataType::Int32),
        field("s", DataType::Utf8),
        field("header", DataType::Struct(header.into())),
        field("f", DataType::Float32),
        field("half", DataType::Float16),
        field("t", DataType::Timestamp(TimeUnit::Nanosecond, None)),
        field("big", DataType::UInt64),
    ])
}

fn bind(sql: &str) -> Result<Expression> {
    Expression::bind(sql, &schema(), "member 'm'")
}

fn strings(parts: &[&str]) -> Vec<String> {
    parts.iter().map(ToString::to_string).collect()
}

#[test]
fn inputs_are_exact_and_given_once() -> Result<()> {
    let sum = bind("HEADER.stamp + I + header['Stamp'] + \"i\"")?;
    assert_eq!(sum.inputs(), [(2, strings(&["Stamp"])), (0, Vec::new())]);
    assert_eq!((sum.data_type(), sum.as_input()), (&DataType::Int64, None));

    let column = bind("(half)")?;
    assert_eq!(column.as_input(), Some(&(4, Vec::new())));
    assert_eq!(column.data_type(), &DataType::Float16);
    assert_eq!(bind("half::FLOAT")?.as_input(), None);
    assert_eq!(bind("big + i")?.data_type(), &DataType::Decimal128(38, 0));
    assert!(matches!(bind("j").unwrap_err().root(), Error::NotFound { .. }));
    Ok(())
}

#[test]
fn text_may_be_a_dictionary_with_entries_that_no_row_has() -> Result<()> {
    let keys = Int32Array::from(vec![Some(0), None, Some(2), Some(0)]);
    let entries = Arc::new(StringArray::from(vec!["1", "unused", "20"]));
    let dictionary: ArrayRef = Arc::new(DictionaryArray::new(keys, entries));
    let plain: ArrayRef = Arc::new(StringArray::from(vec![Some("1"), None, Some("20"), Some("1")]));
    for sql in [
        "s",
        "s = '1'",
        "s::INTEGER",
        "upper(s) || 'x'",
        "concat(s, 'x')",
        "s IS NULL",
        "s IS DISTINCT FROM '1'",
        "coalesce(s, 'x')",
        "s IN ('1', '2', '3', '4', '5')",
    ] {
        let expression = bind(sql)?;
        let values = |input: &ArrayRef| expression.evaluate(std::slice::from_ref(input), 4);
        assert_eq!(&values(&dictionary)?, &values(&plain)?, "{sql}");
    }
    Ok(())
}

#[test]
fn a_constant_has_a_value_in_each_row() -> Result<()> {
    let values = bind("1 + 2")?.evaluate(&[], 3)?;
    assert_eq!(values.as_primitive::<Int32Type>().values(), &[3, 3, 3]);
    assert_eq!(bind("i // 0")?.evaluate(&[Arc::new(Int32Array::new_null(0))], 0)?.len(), 0);
    Ok(())
}

#[test]
fn comparisons_with_constants_are_implied() -> Result<()> {
    use Comparison::*;
    let implied = |sql| Expression::bind_condition(sql, &schema(), "").map(|it| it.implied());
    let compare = |column: &str, comparison, value| Condition::Compare {
        column: column.to_string(),
        comparison,
        value,
    };
    let number = |text: &str| Value::Number(text.to_string());
    assert_eq!(implied("2.5 < I")?, compare("i", Greater, number("2")));
    assert_eq!(
        implied("header.stamp >= 1e3")?,
        compare("header.Stamp", GreaterOrEqual, number("1000"))
    );
    assert_eq!(
        implied("t < TIMESTAMP '1970-01-01 00:01' + INTERVAL 1 SECOND AND i % 2 = 0")?,
        Condition::All(vec![
            compare("t", Less, Value::Timestamp(61_000_000_000)),
            Condition::Unknown
        ])
    );
    assert_eq!(implied("f = 5e-1")?, compare("f", Equal, number("0.5")));
    for sql in ["f > 1e-1", "i + 1 > 2", "NOT i::TINYINT > 2", "(i > 2) IS NOT TRUE"] {
        assert_eq!(implied(sql)?, Condition::Unknown, "{sql}");
    }
    Ok(())
}

#[test]
fn conditions_are_split_as_written() -> Result<()> {
    let sql = "(é = 'a AND b' AND ((x BETWEEN 1 AND 2 AND - -y))) -- why\nAND (p OR q) AND NOT r";
    let parts = ["é = 'a AND b'", "x BETWEEN 1 AND 2", "- -y", "(p OR q)", "NOT r"];
    assert_eq!(conjuncts(sql)?, parts);
    assert_eq!(conjuncts("a AND b OR c AND d")?, ["a AND b OR c AND d"]);
    assert_eq!(conjuncts("a IS DISTINCT FROM b AND c")?, ["a IS DISTINCT FROM b", "c"]);
    for malformed in ["", "a AND", "a b", "(a AND b"] {
        assert!(conjuncts(malformed).is_err(), "{malformed}");
    }
    Ok(())
}

#[test]
fn an_item_may_have_a_name() -> Result<()> {
    let named = |expression: &str, name: &str| (expression.to_string(), Some(name.to_string()));
    assert_eq!(select_item(" x AS y ")?, named("x", "y"));
    assert_eq!(select_item("CAST(x AS INT) as \"a \"\"b\"")?, named("CAST(x AS INT)", "a \"b"));
    assert_eq!(select_item("CAST(x AS INT)")?, ("CAST(x AS INT)".to_string(), None));
    Ok(())
}

#[test]
fn renaming_changes_only_names() -> Result<()> {
    let sql = "position('é' IN x) > abs(h . x)\n AND NOT\"x\"AND x[1] = 'x' -- x";
    assert_eq!(column_paths(sql)?, [strings(&["x"]), strings(&["h", "x"])]);
    assert_eq!(rename_columns(sql, &|path| Some(path.to_vec()))?, sql);
    let rename =
        |path: &[String]| Some(strings(if path.len() == 1 { &["y"] } else { &["end", "a\"b"] }));
    let renamed = "position('é' IN y) > abs(\"end\".\"a\"\"b\")\n AND NOT y AND y[1] = 'x' -- x";
    assert_eq!(rename_columns(sql, &rename)?, renamed);

    for name in ["timestamp", "interval", "trim", "user", "select", "current_date", "1", "a`b", "é"]
    {
        let sql = format!("{0} - {0}[1] > {0}", quoted(name));
        assert_eq!(column_paths(&sql)?, [strings(&[name])], "{sql}");
    }
    Ok(())
}

#[test]
fn what_changes_by_itself_cannot_be_stored() {
    assert!(check_deterministic("now < 'random()' AND \"current_date\" > 1").is_ok());
    for sql in ["t > NOW() - INTERVAL 1 DAY", "(random() < 0.5)::INT = 1", "t > current_date"] {
        assert!(check_deterministic(sql).unwrap_err().to_string().contains("cannot be stored"));
    }
}

#[test]
fn no_text_exhausts_the_stack_or_the_time() -> Result<()> {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + "i" + &close.repeat(depth);
    let input: [ArrayRef; 1] = [Arc::new(Int32Array::from(vec![1, 0]))];
    for sql in [
        nested("(", ")", 48),
        nested("abs(", ")", 48),
        nested("", " + 1", 100),
        nested("CASE WHEN i = 0 THEN 1 ELSE 1 // ", " END", 24),
        nested("i = 1 OR ", " = 2", 1) + &" OR i = 3".repeat(1300),
    ] {
        assert_eq!(bind(&sql)?.evaluate(&input, 2)?.len(), 2);
    }
    for (open, close) in [
        ("(", ")"),
        ("[", "]"),
        ("- ", ""),
        ("NOT ", ""),
        ("CAST(", " AS INT)"),
        ("position(", " IN s)"),
        ("INTERVAL (", ") DAY"),
        ("i IN (", ")"),
        ("i::ARRAY<", ">"),
        ("", " + 1"),
        ("", "::INT"),
        ("", "[1]"),
        ("", " IS NULL"),
        ("", " IS DISTINCT FROM 1"),
    ] {
        for depth in [150, 1900, 5000] {
            assert!(bind(&nested(open, close, depth)).is_err(), "{open} {close}");
        }
        assert!(bind(&(open.repeat(40) + ",")).is_err(), "{open}");
    }
    let doubling = bind(&nested("nullif(", ", 0)", 40)).unwrap_err();
    assert!(matches!(doubling.root(), Error::Limit { .. }));
    Ok(())
}
