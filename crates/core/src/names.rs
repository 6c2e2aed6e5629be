//! Finds what a name stands for, as people type names.

use itertools::Itertools;

/// Finds the item with this name, or else the only one whose name differs just in case.
pub fn find_named<'a, T>(
    items: &'a [T],
    wanted: &str,
    name: impl Fn(&T) -> String,
) -> Option<&'a T> {
    let folded = wanted.to_lowercase();
    let exact = items.iter().find(|item| name(item) == wanted);
    exact.or_else(|| {
        items.iter().filter(|item| name(item).to_lowercase() == folded).exactly_one().ok()
    })
}

/// A hint for a name that matches none of `names`: the nearest one, or else the first few.
pub fn suggestion(wanted: &str, names: impl IntoIterator<Item = String>) -> String {
    const LISTED: usize = 8;
    let names = names.into_iter().unique().map(|name| (likeness(wanted, &name), name));
    let names = names.sorted_by(|a, b| b.0.total_cmp(&a.0)).collect_vec();
    match names.first() {
        Some((likeness, best)) if *likeness > 0.8 => format!("did you mean \"{best}\"?"),
        Some(_) => {
            let more = if names.len() > LISTED { ", …" } else { "" };
            let listed = names.iter().take(LISTED).map(|(_, name)| name).sorted().join(", ");
            format!("the choices are {listed}{more}")
        }
        None => "there is none to choose from".into(),
    }
}

/// From 0 for names that share nothing to 1 for those that differ only in case.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(&a.to_lowercase(), &b.to_lowercase())
}
