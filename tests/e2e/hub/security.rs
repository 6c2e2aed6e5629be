//! Tokens, TLS, limits, and remotes that ask for more than is theirs.

use std::io::{Read, Write};
use std::net::TcpStream;

use rowtide::hub::{Client, ClientOptions};
use rowtide::schema::Type;
use rowtide::two_way::{
    Ask, Central, Depth, Field, Layout, Mark, Message, Request, Scratch, Sheet, Spool, Upload,
};
use rowtide::value::{Batch, Value};
use rowtide_tests::{Database, Directions, Engine, Status, Suite};

use super::{Laptop, Office, notes, start, story};

pub fn register(suite: &mut Suite) {
    let (hubs, sqlite) = (Directions::each_target, Directions::sqlite);
    story(suite, "edits_outside_the_filter_are_set_aside", hubs(), edits_outside_the_filter);
    story(suite, "a_forged_call_gains_nothing", hubs(), a_forged_call_gains_nothing);
    let checked = hubs().targets(|it| it != Engine::Mssql);
    story(suite, "errors_quote_nothing_unpublished", checked, errors_quote_nothing_unpublished);
    story(
        suite,
        "refused_inserts_take_nothing_along",
        sqlite(),
        refused_inserts_take_nothing_along,
    );
    story(suite, "tokens", sqlite(), tokens);
    story(suite, "tls", sqlite(), tls);
    story(suite, "limits", sqlite(), limits);
}

fn edits_outside_the_filter(office: &Office, laptop: &Laptop) {
    office.database.execute("UPDATE orders SET tech = 19 WHERE id = 1");
    laptop.database.execute(
        "UPDATE orders SET task = 'too late' WHERE id = 1; UPDATE orders SET tech = 18 WHERE id = 2;
         INSERT INTO orders VALUES (3, 17, 'stolen'), (4, 18, 'planted'), (5, 17, 'own')",
    );
    assert!(notes(&laptop.clash(4)).contains("outside the remote's publication"));
    office.assert_agrees(laptop, &["2 | 17 | b", "5 | 17 | own"]);
    office
        .database
        .assert_rows("SELECT id, task FROM orders WHERE tech <> 17", &["1 | a", "3 | c"]);
    assert_eq!(office.conflicts(&["list"]).len(), 4);
}

fn errors_quote_nothing_unpublished(office: &Office, laptop: &Laptop) {
    office.database.execute(
        "CREATE TABLE staff (id INT PRIMARY KEY, n INT CHECK (n < 9), wage INT, UNIQUE (n, wage));
         INSERT INTO staff VALUES (1, 1, 98765), (2, 2, 98765)",
    );
    office.must("publish --table staff --exclude-column wage");
    laptop.sync();
    for n in [2, 9] {
        laptop.database.execute(&format!("UPDATE staff SET n = {n} WHERE id = 1"));
        let outcomes = [laptop.run(), laptop.with("--bad-rows skip").run()];
        outcomes[0].assert_error(Status::Failed, &["staff", "id = 1", "the hub's log"]);
        outcomes[1].assert_status(Status::Differences);
        assert!(outcomes.iter().all(|it| !it.to_string().contains("98765")));
    }
}

fn refused_inserts_take_nothing_along(office: &Office, laptop: &Laptop) {
    office
        .database
        .execute("CREATE TABLE notes (id INT PRIMARY KEY, owner INT REFERENCES orders (id))");
    office.must("publish --table notes");
    laptop.sync();
    laptop
        .database
        .execute("UPDATE orders SET id = 3 WHERE id = 1; INSERT INTO notes VALUES (1, 3)");
    laptop.clash(3);
    office.assert_agrees(laptop, &["1 | 17 | a", "2 | 17 | b"]);
    office.database.assert_rows("SELECT * FROM notes", &[]);
}

fn layout(table: &str, columns: &[&str]) -> Layout {
    let field = |name: &&str| Field {
        column: (*name).into(),
        name: (*name).into(),
        ty: Type::BIGINT,
        is_stamp: true,
    };
    Layout {
        table: table.into(),
        fields: columns.iter().map(field).collect(),
        key: 1,
        has_twin_trigger: false,
    }
}

fn ints(width: usize, numbers: &[i64]) -> Batch {
    Batch::of(width, numbers.iter().copied().map(Value::Int))
}

fn a_forged_call_gains_nothing(office: &Office, laptop: &Laptop) {
    office.database.execute("CREATE TABLE wages (id INT NOT NULL PRIMARY KEY); INSERT INTO orders VALUES (8, 18, 'd', 0)");
    office.database.track("--table orders");
    let hub = Client::new(&office.url, &laptop.token, &ClientOptions::default()).expect("a client");
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    let download = |layout: Layout, bookmark: Option<String>| {
        let mut keys = Spool::empty(1);
        keys.append(&ints(1, &[3])).expect("a key");
        let asks = vec![Ask { layout, bookmark, depth: Depth::Due, keys, held: None }];
        runtime.block_on(hub.download("laptop-18", &Request { after: [None; 2], asks }))
    };
    let upload = |layout: Layout, fill: &dyn Fn(&mut Sheet) -> rowtide::Result<()>| {
        let mut sheet = Sheet::new(layout, &Scratch::default());
        fill(&mut sheet).expect("rows");
        let offset = runtime.block_on(hub.history("")).expect("the history").uploads.offset + 1;
        let (mark, sheets) = (Mark { offset, token: offset }, vec![sheet]);
        runtime.block_on(
            hub.upload("laptop-18", &Upload { mark, is_whole: true, skips_bad_rows: true, sheets }),
        )
    };

    let tables = runtime.block_on(hub.publication()).expect("the publication").catalog.tables;
    assert!(tables.len() == 1 && !format!("{tables:?}").contains("cost"), "{tables:?}");
    let own = || layout("orders", &["id", "tech"]);
    let mut bookmark = None;
    for change in
        ["DELETE FROM orders WHERE id = 8", "UPDATE orders SET task = 'e' WHERE id = 3", ""]
    {
        let answer = download(own(), bookmark).expect("a download");
        for rows in answer.lists().into_iter().flat_map(Spool::batches) {
            assert!(rows.expect("rows").rows().all(|row| matches!(row.int(0), Some(1 | 2))));
        }
        bookmark = Some(answer.parcels[0].bookmark.clone());
        [change]
            .into_iter()
            .filter(|it| !it.is_empty())
            .for_each(|sql| office.database.execute(sql));
    }

    let before = office.database.rows("SELECT * FROM orders");
    for forged in [
        layout("orders", &["id", "cost"]),
        layout("orders", &["tech", "id"]),
        layout("orders", &["id", "id"]),
        layout("orders", &["id", "tech FROM wages --"]),
        layout("wages", &["id", "id"]),
        layout("rowtide_accounts", &["name", "state"]),
        Layout { key: 3, ..own() },
    ] {
        assert!(download(forged.clone(), None).is_err(), "{forged:?}");
        assert!(
            upload(forged.clone(), &|it| it.inserts.append(&ints(2, &[9, 17]))).is_err(),
            "{forged:?}"
        );
    }
    for receipt in [
        upload(own(), &|it| it.updates.append(&ints(4, &[3, 17, 3, 18]))),
        upload(own(), &|it| it.deletes.append(&ints(2, &[3, 18]))),
        upload(layout("orders", &["id"]), &|it| it.inserts.append(&ints(1, &[9]))),
    ] {
        assert_eq!(receipt.expect("a receipt")["orders"].tally.conflicts, 1);
    }
    assert_eq!(office.database.rows("SELECT * FROM orders"), before);
    assert!(office.conflicts(&["list"]).iter().all(|it| it["remote"] == "laptop-17"));
}

fn tokens(office: &Office, laptop: &Laptop) {
    let secret = laptop.token.trim().rsplit('.').next().expect("a secret");
    assert!(!format!("{:?}", office.database.contents()).contains(secret));
    let bearing = |token: &str| Laptop { token: token.into(), ..laptop.clone() };
    let path = laptop.database.file().with_file_name("token");
    let utf16 = format!("\u{feff}{}\r\n", laptop.token.trim());
    std::fs::write(&path, utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .expect("a file");
    bearing("").with(&format!("--token-file {}", path.display())).sync();
    bearing("").run().assert_error(Status::Usage, &["no token", "ROWTIDE_TOKEN"]);
    for wrong in ["guess", &laptop.token.replace(secret, "AAAA"), "rt1.AA.x"] {
        bearing(wrong).run().assert_error(Status::Failed, &["token is wrong"]);
    }
    let other = Database::create(Engine::Sqlite);
    bearing(&office.laptop(18, &other).token)
        .run()
        .assert_error(Status::Failed, &["different source"]);

    laptop.database.execute("DELETE FROM orders WHERE id = 1");
    office.must("revoke laptop-17");
    laptop.run().assert_error(Status::Failed, &["revoked"]);
    let renewed = bearing(&office.must("add-remote laptop-17"));
    renewed.sync().assert_changed(0, 1);
    laptop.run().assert_error(Status::Failed, &["revoked"]);
}

fn tls(office: &Office, laptop: &Laptop) {
    let path = |name: &str| office.database.file().with_file_name(name).display().to_string();
    let mut wish = rcgen::CertificateParams::new(["hub.example".into()]).expect("a name");
    wish.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority =
        rcgen::CertifiedIssuer::self_signed(wish, rcgen::KeyPair::generate().expect("a key"))
            .expect("an authority");
    let write = |name: &str, certificate: String, key: &rcgen::KeyPair| {
        std::fs::write(path(name), certificate + &key.serialize_pem()).expect("a file");
    };
    write("ca", authority.pem(), authority.key());
    for name in ["127.0.0.1", "elsewhere"] {
        let (wish, key) = (
            rcgen::CertificateParams::new([name.into()]),
            rcgen::KeyPair::generate().expect("a key"),
        );
        write(
            name,
            wish.and_then(|it| it.signed_by(&key, &authority)).expect("a certificate").pem(),
            &key,
        );
    }
    for (served, trusted, is_taken) in [
        ("127.0.0.1", "ca", true),
        ("ca", "ca", true),
        ("elsewhere", "ca", false),
        ("127.0.0.1", "elsewhere", false),
    ] {
        let secure =
            Office::open(office.database, &format!("--tls-cert {0} --tls-key {0}", path(served)));
        let outcome =
            laptop.through(&secure.url).with(&format!("--tls-ca {}", path(trusted))).run();
        match is_taken {
            true => outcome.assert_status(Status::Done),
            false => outcome.assert_error(Status::Failed, &["certificate", "--tls-ca"]),
        }
    }

    laptop.through("http://hub.invalid").run().assert_error(Status::Usage, &["plain HTTP"]);
    let open = start(&["serve", &office.database.url(), "--listen", "0.0.0.0:0"], "", &[]);
    open.finish().assert_error(Status::Usage, &["plain HTTP", "--behind-tls-proxy"]);
}

fn limits(office: &Office, laptop: &Laptop) {
    let tight = Office::open(office.database, "--max-request-mb 1 --max-requests 1 --timeout 2s");
    let send = |path: &str, length: u64| {
        let mut socket =
            TcpStream::connect(tight.url.trim_start_matches("http://")).expect("the hub");
        let token = laptop.token.trim();
        write!(socket, "POST {path} HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\nRTW!").expect("a request");
        socket
    };
    let status = |mut socket: TcpStream| {
        let mut line = [0; 12];
        socket.read_exact(&mut line).expect("an answer");
        String::from_utf8_lossy(&line[9..]).into_owned()
    };
    assert_eq!(status(send("/v2/begin", 4)), "404");
    assert_eq!(status(send("/v1/upload", 4)), "422");
    assert_eq!(status(send("/v1/upload", 1 << 40)), "413");
    let mut slow = [(); 2].map(|()| send("/v1/upload", 100)).map(status);
    slow.sort();
    assert_eq!(slow, ["408", "429"]);

    laptop.database.execute("UPDATE orders SET task = hex(randomblob(2000000)) WHERE id = 1");
    laptop.through(&tight.url).run().assert_error(Status::Failed, &["1 MB", "--max-request-mb"]);
    laptop.sync().assert_changed(1, 0);
}
