//! Random values of each type, spelled as they read back from every engine.

use std::env;

use itertools::Itertools;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::extremes::Extremes;

/// More than the rows that a driver writes one by one.
const COUNT: usize = 24;

/// Runs `test` on the types, each with its extremes among random values.
pub fn check(types: Vec<Extremes>, test: impl Fn(&[Extremes])) {
    let seed = env::var("ROWTIDE_TEST_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let filled = types.into_iter().map(|it| {
        let values = values(it.declared).unwrap_or_else(|| select(it.values.clone()).boxed());
        vec(values, COUNT - it.values.len())
            .prop_map(move |more| Extremes { values: [it.values.clone(), more].concat(), ..it })
    });
    // A case costs several runs of rowtide, and its failure already names the type and the value.
    let config = Config {
        cases: 1,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&filled.collect_vec(), |types| {
        test(&types);
        Ok(())
    });
    assert!(outcome.is_ok(), "ROWTIDE_TEST_SEED={seed} repeats this failure");
}

fn values(declared: &str) -> Option<BoxedStrategy<String>> {
    fn shown(numbers: impl Strategy<Value: ToString> + 'static) -> BoxedStrategy<String> {
        numbers.prop_map(|number| number.to_string()).boxed()
    }
    let matching =
        |pattern: &str| proptest::string::string_regex(pattern).expect("a regex").boxed();
    let float = |number: f64| format!("{number:?}").trim_end_matches(".0").to_owned();
    let decimal = |whole: u8, scale: u8| {
        matching(&format!(r"-?(0|[1-9][0-9]{{0,{}}})\.[0-9]{{{}}}[1-9]", whole - 1, scale - 1))
    };
    let date = "([1-9][0-9]{3}|0[0-9]{2}[1-9])-(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])";
    let clock = r"[0-5][0-9]:[0-5][0-9]\.[0-9]{5}[1-9]";
    let time = format!("([01][0-9]|2[0-3]):{clock}");
    // Any character but NUL. In Transact-SQL, a backslash would swallow a line break after it.
    let text = |most: usize| {
        let characters = vec(any::<char>().prop_filter("NUL", |c| *c != '\0'), 0..=most);
        characters
            .prop_map(String::from_iter)
            .prop_map(|it| it.replace("\\\n", "\n").replace("\\\r", "\r"))
            .boxed()
    };
    Some(match declared.to_lowercase().as_str() {
        "smallint" => shown(any::<i16>()),
        "int" | "integer" => shown(any::<i32>()),
        "bigint" => shown(any::<i64>()),
        "int unsigned" | "oid" => shown(any::<u32>()),
        "bigint unsigned" | "bit(64)" => shown(any::<u64>()),
        "year" => shown(1901..=2155),
        "double precision" => {
            use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE};
            (POSITIVE | NEGATIVE | NORMAL).prop_map(float).boxed()
        }
        "real" | "float" => {
            use proptest::num::f32::{NEGATIVE, NORMAL, POSITIVE};
            (POSITIVE | NEGATIVE | NORMAL).prop_map(move |it| float(it.into())).boxed()
        }
        "decimal(15, 2)" | "money" => decimal(13, 2),
        "decimal(38, 13)" => decimal(25, 13),
        "numeric" => decimal(90, 70),
        "{text}" | "longtext" | "nvarchar(max)" => text(40),
        "varchar(4)" | "nvarchar(8)" => text(4),
        "blob" | "bytea" | "varbinary(max)" => matching(r"\\x([0-9a-f]{2}){0,40}"),
        "date" => matching(date),
        "time(6)" => matching(&time),
        "datetime(6)" | "datetime2(6)" | "timestamp" | "timestamptz" => {
            matching(&format!("{date} {time}"))
        }
        "interval" => {
            matching(r"P-?[1-9][0-9]{0,5}M-?[1-9][0-9]{0,5}DT-?[1-9][0-9]{0,8}\.[0-9]{6}S")
        }
        "uuid" | "uniqueidentifier" => {
            matching("[0-9a-f]{8}-[0-9a-f]{4}-[1-5][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
        }
        "inet" | "inet4" => shown(any::<u32>().prop_map(std::net::Ipv4Addr::from)),
        "varbit" => matching("[01]{0,70}"),
        "bigint[]" => {
            vec(any::<i64>(), 0..5).prop_map(|it| format!("{{{}}}", it.iter().join(","))).boxed()
        }
        "set('a', 'b', 'c')" => {
            subsequence(&["a", "b", "c"], 0..=3).prop_map(|it| it.join(",")).boxed()
        }
        _ => return None,
    })
}
