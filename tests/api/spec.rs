//! Specs: their limits, and that they round-trip.

use std::fmt::Write;

use lance_group::{MemberSource, Relationship, Spec};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::fixtures::{Folder, assert_fails};

#[tokio::test]
async fn any_name_and_description_round_trips() {
    const PIECES: &[&str] = &[
        "a", "null", "~", "1", "0x1f", "true", ":", ": ", " #", "'", "\"", "\\", "{", "]", ",",
        "*", "&", "!", "-", " ", "<<", "é", "🙂", "\u{2028}", "\u{feff}", "@v1", "%", "5ms", "|",
        "?",
    ];
    let mut random = StdRng::seed_from_u64(7);
    let mut names: std::collections::BTreeSet<_> = PIECES.iter().map(|it| it.to_string()).collect();
    for _ in 0..300 {
        let length = random.random_range(2..5);
        names.insert((0..length).map(|_| *PIECES.choose(&mut random).unwrap()).collect());
    }
    names.retain(|name| !name.trim().is_empty());

    let folder = Folder::new();
    folder.robot().await;
    let mut spec = Spec::parse(&folder.group().await.spec()).unwrap();
    for name in &names {
        let source = MemberSource::new(name, "imu.lance");
        spec.members.push(source.with("description", format!("{name}\r\n\t{name}")).unwrap());
    }
    let group = folder.edit().apply(spec).commit().await.unwrap().group;
    assert_eq!(group.members().count(), names.len() + 2);
    let again = folder.edit().apply(Spec::parse(&group.spec()).unwrap()).commit().await.unwrap();
    assert_eq!((again.changes, again.group.version()), (vec![], 2));
}

#[test]
fn json_and_yaml_as_they_are_saved_agree() {
    let yaml = "name: 🙂\nmembers:\n  imu: {uri: a/imu.lance, version: 3}\n";
    let json = "{\n\t\"name\":\"\\ud83d\\ude42\",\n\t\"members\": {\"imu\": \
                {\"uri\": \"a\\/imu.lance\", \"version\":3}}\n}";
    let windows = format!("\u{feff}---\n# a comment\n{yaml}").replace('\n', "\r\n");
    let expected = Spec::parse(yaml).unwrap();
    assert_eq!(expected.members[0].version, Some(3));
    assert_eq!(Spec::parse(json).unwrap(), expected);
    assert_eq!(Spec::parse(&windows).unwrap(), expected);
}

#[test]
fn aliases_and_merges_share_options() {
    let yaml = "relationships:\n  a: &near {left: x, right: y, tolerance: 5ms}\n  \
                b: {right: z, <<: *near}\n";
    let expected = Relationship::between("b", "x", "z").with("tolerance", "5ms").unwrap();
    assert_eq!(Spec::parse(yaml).unwrap().relationships[1], expected);
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_fails(Spec::parse(&"#".repeat((16 << 20) + 1)), "over the limit of 16 MiB");
    assert_fails(Spec::parse(&format!("a: {}{}", "[".repeat(40), "]".repeat(40))), "nesting");
    assert_fails(Spec::parse(&"- ".repeat(1_000_000)), "nesting");
    assert!(Spec::parse(&"[".repeat(1_000_000)).is_err());
    assert_fails(Spec::parse("a: &a [*a]"), "alias inside its own anchor");

    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n".to_string();
    for level in 1..12 {
        writeln!(bomb, "a{level}: &a{level} [{}]", format!("*a{}, ", level - 1).repeat(10))
            .unwrap();
    }
    assert_fails(Spec::parse(&bomb), "with every alias expanded");
}

#[tokio::test]
async fn a_group_holds_100_000_entries_and_no_more() {
    let folder = Folder::new();
    let mut spec = Spec::parse(&folder.robot().await.spec()).unwrap();
    spec.members.extend((4..100_000).map(|at| MemberSource::new(format!("m{at}"), "imu.lance")));
    folder.edit().apply(spec).commit().await.unwrap();
    assert_eq!(folder.group().await.members().count(), 99_998);

    let edit = folder.edit().add_member(MemberSource::new("one_more", "imu.lance"));
    assert_fails(edit.commit().await, "over the limit of 100,000 entries");
}
