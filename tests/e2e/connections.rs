//! Reaching a server: TLS, passwords, and what is said when it cannot be reached.

use std::env;
use std::net::TcpListener;

use rowtide_tests::{
    CA_VARIABLE, Database, Directions, Engine, Link, Need, Outcome, PASSWORD, Process, Status,
    Suite, rowtide,
};
use url::Url;

use crate::fixtures::{ITEMS, create_items};

pub fn register(suite: &mut Suite) {
    let servers = || Directions::alike().sources(Engine::is_server);
    suite.story("wrong_password", servers(), wrong_password);
    suite.story("wrong_port", servers(), wrong_port);
    suite.story("wrong_database", servers(), wrong_database);
    suite.story("urls_from_the_environment", Directions::ring(), urls_from_the_environment);
    suite.story("state_holds_no_password", servers(), state_holds_no_password);
    let others = servers().sources(|engine| engine != Engine::Mssql);
    suite.story("v10_strings_as_people_paste_them", others, strings_as_people_paste_them);
    suite.story("without_tls", servers(), without_tls);

    let certificate = [Need::Variable(CA_VARIABLE)];
    suite.story_needing(&certificate, "tls_unverified", servers(), tls_unverified);
    suite.story_needing(&certificate, "tls_verified", servers(), tls_verified);
    suite.story_needing(&certificate, "tls_unknown_authority", servers(), tls_unknown_authority);
}

/// The URLs of the source and the target.
fn urls(link: Link) -> [Url; 2] {
    [link.source.reader_url(), link.target.url()].map(|url| url.parse().expect("a URL"))
}

fn sync([source, target]: [Url; 2]) -> Outcome {
    rowtide(&["sync", source.as_str(), target.as_str()])
}

/// Spoils first the source's URL and then the target's.
fn assert_cannot_connect(link: Link, words: &[&str], spoil: impl Fn(&mut Url)) {
    create_items(link.source, 1);
    for side in 0..2 {
        let mut urls = urls(link);
        spoil(&mut urls[side]);
        link.leaving_target_unchanged(|| sync(urls)).assert_error(Status::Failed, words);
    }
}

fn assert_connects(link: Link, adjust: impl Fn(&mut Url)) {
    create_items(link.source, 1);
    let mut urls = urls(link);
    urls.iter_mut().for_each(adjust);

    sync(urls).assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | item 1"]);
}

fn wrong_password(link: Link) {
    assert_cannot_connect(link, &["password"], |url| {
        // Still a secret, and still one that the harness would notice.
        let password = format!("{}2", url.password().expect("a password"));
        url.set_password(Some(&password)).expect("a URL with a host");
    });
}

fn wrong_port(link: Link) {
    let closed = TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a free port");
    assert_cannot_connect(link, &[&closed.port().to_string()], |url| {
        url.set_ip_host(closed.ip())
            .and_then(|()| url.set_port(Some(closed.port())))
            .expect("a URL with a host");
    });
}

fn wrong_database(link: Link) {
    assert_cannot_connect(link, &["no_such_database"], |url| url.set_path("no_such_database"));
}

fn urls_from_the_environment(link: Link) {
    create_items(link.source, 1);
    let variables = [("SHOP", &*link.source.reader_url()), ("WAREHOUSE", &*link.target.url())];

    Process::start(&["sync", "env:SHOP", "env:WAREHOUSE"], &variables)
        .finish()
        .assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | item 1"]);
}

fn strings_as_people_paste_them(link: Link) {
    create_items(link.source, 1);
    let [url, _] = urls(link);
    let (host, port) = (url.host_str().expect("a host"), url.port().expect("a port"));
    let (name, user, encoded) =
        (&url.path()[1..], url.username(), url.password().expect("a password"));
    let file = link.source.file();
    std::fs::write(
        &file,
        format!("other:*:*:*:no\n{host}:*:*:{user}:{}\n", PASSWORD.replace(':', r"\:")),
    )
    .unwrap();
    let (bare, none) = (format!("{user}@{host}:{port}/{name}"), ("UNUSED", ""));
    let strings = match link.source.engine() {
        Engine::Postgres => vec![
            (
                format!("host={host} port={port} dbname={name} user={user} password='{PASSWORD}'"),
                none,
            ),
            (
                format!(
                    "Host={host};Port={port};Database={name};Username={user};Password={PASSWORD};SSL Mode=Disable;Pooling=true"
                ),
                none,
            ),
            (
                format!(
                    "jdbc:postgresql://{host}:{port}/{name}?user={user}&password={encoded}&currentSchema=public"
                ),
                none,
            ),
            (format!("postgresql+psycopg://{bare}"), ("PGPASSWORD", PASSWORD)),
            (format!("postgres://{bare}"), ("PGPASSFILE", file.to_str().unwrap())),
            (format!("postgres://{user}:{encoded}@/{name}?port={port}"), ("PGHOST", host)),
        ],
        _ => vec![
            (
                format!(
                    "mysql:Server={host};Port={port};Database={name};Uid={user};Pwd={PASSWORD};SslMode=None"
                ),
                none,
            ),
            (
                format!(
                    "jdbc:mysql://{host}:{port}/{name}?user={user}&password={encoded}&useSSL=false&serverTimezone=UTC"
                ),
                none,
            ),
            (format!("mysql+pymysql://{bare}?charset=utf8mb4"), ("MYSQL_PWD", PASSWORD)),
        ],
    };
    for (string, variable) in strings {
        let run = Process::start(&["sync", &string, &link.target.url()], &[variable]);
        run.finish().assert_status(Status::Done);
    }
    link.target.assert_rows(ITEMS, &["1 | item 1"]);
}

fn state_holds_no_password(link: Link) {
    assert_connects(link, |_| {});
    assert!(link.target.contents().contains_key("rowtide_tables"));
    link.target.assert_hides_password();
}

fn without_tls(link: Link) {
    assert_connects(link, |url| url.set_query(Some(link.source.engine().tls().off)));
}

fn tls_unverified(link: Link) {
    assert_connects(link, |url| url.set_query(Some(link.source.engine().tls().unverified)));
}

/// Asks for verification, under the name that the server's certificate bears.
fn verify_server(url: &mut Url, database: &Database) {
    url.set_host(Some("localhost")).expect("a URL with a host");
    url.set_query(Some(database.engine().tls().verified));
}

fn tls_verified(link: Link) {
    let file = env::var(CA_VARIABLE).expect("the file of the authority");
    assert_connects(link, |url| {
        verify_server(url, link.source);
        url.query_pairs_mut().append_pair(link.source.engine().tls().authority, &file);
    });
}

fn tls_unknown_authority(link: Link) {
    let words = link.source.engine().tls().refusal;
    assert_cannot_connect(link, words, |url| verify_server(url, link.source));
}
