//! The spellings of a database that SQL Server's users already have.

use percent_encoding::percent_decode_str;
use rowtide_tests::{
    Directions, Engine, Link, Need, Outcome, STAND_IN_VARIABLE, Status, Suite, rowtide,
};
use url::Url;

use crate::fixtures::{ITEMS, create_items};

/// The password holds no character that these would have to escape.
const SPELLINGS: [(&str, &str); 5] = [
    ("sqlserver_url", "sqlserver://USER:ENCODED@HOST:PORT/DATABASE?TrustServerCertificate=true"),
    (
        "ado_net",
        "Server=HOST,PORT;Database=DATABASE;User Id=USER;Password=SECRET;\
         TrustServerCertificate=True",
    ),
    (
        "ado_net_from_azure",
        "Server=tcp:HOST,PORT;Initial Catalog=DATABASE;Persist Security Info=False;User ID=USER;\
         Password=SECRET;MultipleActiveResultSets=False;Encrypt=True;TrustServerCertificate=True;\
         Connection Timeout=30;",
    ),
    (
        "ado_net_synonyms",
        "data source = HOST,PORT; initial catalog = DATABASE; uid = USER; pwd = \"SECRET\"; \
         Trust Server Certificate = yes",
    ),
    (
        "jdbc",
        "jdbc:sqlserver://HOST:PORT;databaseName=DATABASE;user=USER;password={SECRET};\
         encrypt=true;trustServerCertificate=true;loginTimeout=30",
    ),
];

pub fn register(suite: &mut Suite) {
    let alike = || Directions::only(Engine::Mssql, Engine::Mssql);
    for (name, spelling) in SPELLINGS {
        suite.story(&format!("connects::{name}"), alike(), move |link| connects(link, spelling));
        suite.story(&format!("wrong_password::{name}"), alike(), move |link| {
            wrong_password(link, spelling);
        });
    }
    suite.story("certificate_is_checked_by_default", alike(), certificate_is_checked_by_default);
    // The stand-in sends a login written `user@server` on to another port, as Azure's gateway does.
    suite.story_needing(
        &[Need::Variable(STAND_IN_VARIABLE)],
        "follows_a_redirect",
        alike(),
        |link| {
            connects(
                link,
                "mssql://USER%40gateway:ENCODED@HOST:PORT/DATABASE?TrustServerCertificate=true",
            );
        },
    );
}

fn spell(url: &str, spelling: &str) -> String {
    let url: Url = url.parse().expect("a URL");
    let encoded = url.password().expect("a password");
    spelling
        .replace("HOST", url.host_str().expect("a host"))
        .replace("PORT", &url.port().unwrap_or(1433).to_string())
        .replace("DATABASE", &url.path()[1..])
        .replace("USER", url.username())
        .replace("ENCODED", encoded)
        .replace("SECRET", &percent_decode_str(encoded).decode_utf8_lossy())
}

fn sync(link: Link, spelling: &str) -> Outcome {
    let [source, target] =
        [link.source.reader_url(), link.target.url()].map(|url| spell(&url, spelling));
    rowtide(&["sync", &source, &target])
}

fn connects(link: Link, spelling: &str) {
    create_items(link.source, 1);

    sync(link, spelling).assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | item 1"]);
    link.target.assert_hides_password();
    // Under its URL, it is still the same source.
    link.assert_settled();
}

fn wrong_password(link: Link, spelling: &str) {
    let spelling = spelling.replace("SECRET", "SECRET2").replace("ENCODED", "ENCODED2");
    create_items(link.source, 1);

    link.leaving_target_unchanged(|| sync(link, &spelling))
        .assert_error(Status::Failed, &["password"]);
}

/// A test server's certificate is self-signed, or from an authority that the system does not know.
fn certificate_is_checked_by_default(link: Link) {
    create_items(link.source, 1);
    for spelling in [
        "mssql://USER:ENCODED@HOST:PORT/DATABASE",
        "Server=HOST,PORT;Database=DATABASE;User Id=USER;Password=SECRET",
        "jdbc:sqlserver://HOST:PORT;databaseName=DATABASE;user=USER;password={SECRET}",
    ] {
        link.leaving_target_unchanged(|| sync(link, spelling))
            .assert_error(Status::Failed, Engine::Mssql.tls().refusal);
    }
}
