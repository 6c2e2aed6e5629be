//! Creating tables and describing them.

use rowtide_core::driver::{Filter, Operation};
use rowtide_core::schema::{Action, ForeignKey, Index, Initial, Length, Table, Type};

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
