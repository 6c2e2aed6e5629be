//! Writes a starting configuration file.

use std::io::Write;
use std::path::Path;

use itertools::Itertools;
use rowtide::options::quote_name;
use rowtide::{Error, Link, Options, Result, TableSurvey};

use crate::arguments::{CONFIG, Init};
use crate::terminal::{count, printable, say};

const OPTIONS: &str = r#"
# Any option of `rowtide sync` can stand here, for all tables, or in a table's section.
# names = "snake"
# exclude-column = ["salary"]
# deletes = "keep"

# Only the tables that have a section are synced. This line would add all others, new ones too:
# table = "*"

# A section can also hold:
#   target = "other_name"
#   columns = ["id", "name=title"]
#   where = "active = 1"
#   set = { origin = "erp" }
"#;

pub async fn run(Init { source, target, config }: &Init) -> Result<()> {
    let cannot = |cause: std::io::Error| {
        Error::usage(format!("cannot write {}: {cause}", config.display()))
            .with_hint("name a new file with --config")
    };
    let link = Link::open(&rowtide::drivers(), source, target, Options::default()).await?;
    let tables = link.survey().await?;

    let (mut text, mut needed) = (String::new(), Vec::new());
    for (key, url) in [("source", source), ("target", target)] {
        let (url, variable) = without_password(key, &from_anywhere(url.trim(), config));
        text += &format!("{key} = {}\n", toml::Value::from(url));
        needed.extend(variable);
    }
    let comments = needed.iter().map(|it| format!("# {it}\n")).join("");
    let sections = tables.iter().map(section).join("");
    let mut file = std::fs::File::create_new(config).map_err(cannot)?;
    write!(file, "{comments}{text}{OPTIONS}{sections}").map_err(cannot)?;

    say(&format!("wrote {}, with {}", config.display(), count(tables.len(), "table")));
    needed.iter().for_each(|it| say(it));
    let option = if config == Path::new(CONFIG) {
        String::new()
    } else {
        format!(" --config {}", config.display())
    };
    say(&format!("Then look at the plan: rowtide sync{option} --dry-run"));
    Ok(())
}

/// A path in the file starts at the file's folder.
fn from_anywhere(url: &str, config: &Path) -> String {
    let is_elsewhere = config.parent().is_some_and(|folder| folder != Path::new(""));
    let path = url.strip_prefix("sqlite:").filter(|_| is_elsewhere);
    let absolute =
        path.and_then(|path| std::path::absolute(path.strip_prefix("//").unwrap_or(path)).ok());
    absolute.map_or(url.into(), |path| format!("sqlite:{}", path.display()))
}

/// The text for the file, and what the user must then set. Only from a URL's login can a password be cut
/// with certainty, so any other text that has one stays out as a whole.
fn without_password(key: &str, url: &str) -> (String, Option<String>) {
    let variable = format!("ROWTIDE_{}", key.to_uppercase());
    let escape = |text: &str| text.replace("${", "$${");
    let words = url.to_lowercase().replace([' ', '_', '-'], "");
    if !url.starts_with("env:") && ["password=", "pwd="].iter().any(|it| words.contains(it)) {
        return (
            format!("env:{variable}"),
            Some(format!("Set {variable} to the {key}'s connection string.")),
        );
    }
    let login = url.split_once("://").and_then(|(scheme, body)| {
        let (login, place) = body.rsplit_once('@')?;
        Some((scheme, login.split_once(':')?.0, place))
    });
    match login {
        Some((scheme, user, place)) => (
            format!("{scheme}://{}:${{{variable}_PASSWORD}}@{}", escape(user), escape(place)),
            Some(format!("Set {variable}_PASSWORD to the {key}'s password.")),
        ),
        None => (escape(url), None),
    }
}

fn section(table: &TableSurvey) -> String {
    let is_bare = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let string = |text: &str| serde_json::Value::from(text.replace("${", "$${")).to_string();
    let name = if is_bare(&table.name) { table.name.clone() } else { string(&table.name) };
    let mut comments = vec![match (table.method, table.key.is_empty()) {
        (_, true) => {
            "compare: each run reads every row. If some columns identify a row, name them:".into()
        }
        ("compare", _) => "compare: each run reads every row".into(),
        (method, _) => format!("{method}: each run fetches only changed rows"),
    }];
    if table.key.is_empty() {
        comments.push(r#"key = ["COLUMN"]"#.into());
    } else if let Some(column) = table.likely_cursor.as_ref().filter(|_| table.method == "compare")
    {
        let column = if is_bare(column) { column.clone() } else { quote_name(column) };
        comments.push("If every write sets this column, it can find the changed rows:".into());
        comments.push(format!("cursor = {}", string(&column)));
    }
    comments.extend(
        table.error.iter().map(|error| format!("Not as it is: {error}. Set exclude-column.")),
    );
    let comments = comments.iter().map(|line| format!("# {}\n", printable(line))).join("");
    format!("\n[tables.{name}]\n{comments}")
}
