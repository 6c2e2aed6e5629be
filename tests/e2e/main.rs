//! The end-to-end tests: stories about the `rowtide` binary, one module per topic.
//!
//! Names such as `c1_` or `k3_` number the kinds of fault that sync tools are known for: in finding
//! changes (C), in keys and constraints (K), and in values (V).

mod cascades;
mod changes;
mod collations;
mod configuration;
mod conformance;
mod connections;
mod evolution;
mod filters;
mod fixtures;
mod foreign_keys;
mod forget;
mod guards;
mod hub;
mod interruptions;
mod jobs;
mod keys;
mod losses;
mod mapping;
mod mysql;
mod options;
mod output;
mod refusals;
mod samples;
mod shortcuts;
mod sites;
mod sources;
mod sql_server;
mod track;
mod two_way;
mod types;
mod unique_values;
mod upheavals;
mod usage;
mod verify;

use std::process::ExitCode;

use rowtide_tests::Suite;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    suite.topic("samples", samples::register);
    suite.topic("sites", sites::register);
    suite.topic("jobs", jobs::register);
    suite.topic("interruptions", interruptions::register);
    suite.topic("conformance", conformance::register);
    suite.topic("two_way", two_way::register);
    suite.topic("hub", hub::register);
    suite.topic("changes", changes::register);
    suite.topic("shortcuts", shortcuts::register);
    suite.topic("track", track::register);
    suite.topic("upheavals", upheavals::register);
    suite.topic("keys", keys::register);
    suite.topic("unique_values", unique_values::register);
    suite.topic("foreign_keys", foreign_keys::register);
    suite.topic("cascades", cascades::register);
    suite.topic("types", types::register);
    suite.topic("refusals", refusals::register);
    suite.topic("guards", guards::register);
    suite.topic("options", options::register);
    suite.topic("mapping", mapping::register);
    suite.topic("filters", filters::register);
    suite.topic("losses", losses::register);
    suite.topic("evolution", evolution::register);
    suite.topic("collations", collations::register);
    suite.topic("configuration", configuration::register);
    suite.topic("forget", forget::register);
    suite.topic("output", output::register);
    suite.topic("verify", verify::register);
    suite.topic("sources", sources::register);
    suite.topic("mysql", mysql::register);
    suite.topic("sql_server", sql_server::register);
    suite.topic("connections", connections::register);
    suite.topic("usage", usage::register);
    suite.run()
}
