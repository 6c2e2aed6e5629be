//! Creating tables and describing them.

use rowtide_core::driver::{Alteration, Filter, Operation};
use rowtide_core::schema::{Action, Column, ForeignKey, Index, Initial, Length, Table, Type};

use crate::bench::{Bench, ints, sorted, table};
use crate::values;

pub(crate) async fn a_created_table_is_described_as_designed(bench: Bench) {
    let parent = bench.create(&table("parent", 1, &[("id", Type::BIGINT)])).await;
    let mut wanted = values::table_of_every_type();
    wanted.columns.extend(
        table("", 0, &[("parent", Type::BIGINT), ("code", Type::Text(Length::Max(20)))]).columns,
    );
    wanted.columns.last_mut().expect("a column").default = Some(Initial::Literal("it's".into()));
    let index = |name: &str, unique| Index {
        name: format!("by_{name}"),
        columns: vec![name.into()],
        unique,
        plain: true,
        nulls_clash: false,
    };
    wanted.indexes = vec![index("code", true), index("parent", false)];
    wanted.foreign_keys = vec![ForeignKey {
        name: "to_parent".into(),
        columns: vec!["parent".into()],
        parent: parent.name,
        parent_columns: vec!["id".into()],
        on_delete: Action::SetNull,
        on_update: Action::Cascade,
    }];

    let outline = |table: &Table| {
        let columns = table
            .columns
            .iter()
            .map(|it| format!("{} {:?} {} {:?}", it.name, it.ty, it.nullable, it.default));
        let mut indexes: Vec<_> =
            table.indexes.iter().map(|it| (it.columns.clone(), it.unique, it.plain)).collect();
        indexes.sort();
        let keys =
            table.foreign_keys.iter().map(|key| ForeignKey { name: String::new(), ..key.clone() });
        (columns.collect::<Vec<_>>(), table.primary_key.clone(), indexes, keys.collect::<Vec<_>>())
    };
    let described = bench.create(&wanted).await;
    assert_eq!(
        outline(&described),
        outline(&bench.target.design(&wanted).expect("a design").table)
    );
    assert_eq!(outline(&described).2, outline(&wanted).2, "the indexes");
    assert_eq!(outline(&described).3, outline(&wanted).3, "the foreign keys");

    let versions =
        bench.snapshot(&described).await.versions(&[&described]).await.expect("versions");
    assert_eq!(versions, [described.version]);
}

pub(crate) async fn a_table_can_be_altered_and_dropped(bench: Bench) {
    let text = |length| Type::Text(Length::Max(length));
    let mut wanted =
        table("items", 1, &[("id", Type::BIGINT), ("code", text(2)), ("parent", Type::BIGINT)]);
    wanted.columns[1].nullable = false;
    let columns = vec!["code".into()];
    wanted.indexes = vec![Index {
        name: "by_code".into(),
        columns,
        unique: true,
        plain: true,
        ..Index::default()
    }];
    wanted.foreign_keys = vec![ForeignKey {
        name: "to_parent".into(),
        columns: vec!["parent".into()],
        parent: wanted.name.clone(),
        parent_columns: vec!["id".into()],
        ..ForeignKey::default()
    }];
    let old = &bench.create(&wanted).await;
    let new = table("items", 0, &[("code", text(9)), ("added", Type::BIGINT)]);
    let new = bench.target.design(&new).expect("a design").table.columns;

    for alteration in [
        Alteration::DropForeignKey(old, &old.foreign_keys[0]),
        Alteration::DropIndex(old, old.indexes.iter().find(|it| it.unique).expect("the index")),
        Alteration::AlterColumn { table: old, from: &old.columns[1], to: &new[0] },
        Alteration::AddColumn(old, &new[1]),
    ] {
        bench.target.alter(alteration).await.expect("an alteration");
    }
    let catalog = bench.target.describe().await.expect("a catalog");
    let altered = catalog.table(&old.name).expect("the table");
    assert!(altered.foreign_keys.is_empty() && altered.indexes.iter().all(|it| !it.unique));
    let outline = |it: &Column| (it.ty, it.nullable);
    assert_eq!([1, 3].map(|at| outline(&altered.columns[at])), [0, 1].map(|at| outline(&new[at])));

    bench.target.alter(Alteration::Drop(altered)).await.expect("a drop");
    assert!(bench.target.describe().await.expect("a catalog").tables.is_empty());
}

pub(crate) async fn names_stay_names(bench: Bench) {
    let names = ["1.5", "from", "a b", "x]y", "x\"y", "x`y", "x'y", "größe", "?", "$1"];
    let created =
        bench.create(&table("t; DROP TABLE u", 2, &names.map(|name| (name, Type::BIGINT)))).await;
    assert_eq!(
        created.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(),
        names
    );

    bench.write(&created, Operation::Insert, &ints((0..40).map(|n| [n; 10]))).await;
    let changed =
        ints((0..40).map(|n| std::array::from_fn::<_, 10, _>(|at| if at < 2 { n } else { -n })));
    bench.write(&created, Operation::Update { key: 2 }, &changed).await;
    assert_eq!(bench.read(&created, Filter::All).await, sorted(&changed));
}
